"""Calibration, decision and Kaplan-Meier curves: their tables, and the figures that are drawn from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from longnote.evaluation.follow_up import survival_table
from longnote.evaluation.forecasts import Chances, Forecast, rank_groups
from longnote.reports import figures
from longnote.reports.tables import number, with_interval
from longnote.schema import Scores
from longnote.tasks.outcome.kinds import Numeric, Outcome

_THIRDS = ("low", "middle", "high")
_MOST_TIMES = 400  # of a curve's steps, and of its marks. More could not be told apart


@dataclass(frozen=True)
class Curves:
    """Those of one outcome. A table is empty if it does not suit the outcome's kind."""

    outcome: Outcome
    tested: Mapping[str, pd.DataFrame]  # each method's test rows under one seed

    @property
    def rows(self) -> pd.DataFrame:
        """Those of any one method, for the labels that all share."""
        return next(iter(self.tested.values()))

    @cached_property
    def calibration(self) -> pd.DataFrame:
        return pd.concat(_keyed(keys, forecast.calibration()) for keys, forecast in self._forecasts)

    @cached_property
    def calibration_slopes(self) -> pd.DataFrame:
        return pd.DataFrame(keys | forecast.means() | forecast.slope() for keys, forecast in self._forecasts)

    @cached_property
    def decision_curve(self) -> pd.DataFrame:
        if not self.outcome.kind.ratio:
            return pd.DataFrame()
        # A rare outcome's thresholds are all small.
        highest = max(forecast.rows["score"].quantile(0.99) for _, forecast in self._forecasts)
        thresholds = np.arange(1, 100) / (100 if highest > 0.1 else 1000)
        tables = []
        for keys, forecast in self._forecasts:
            assert isinstance(forecast, Chances)
            benefits = {
                "threshold": thresholds,
                "net_benefit": forecast.net_benefit(thresholds),
                "net_benefit_of_all": forecast.net_benefit_of_all(thresholds),
            }
            tables.append(_keyed(keys, pd.DataFrame(benefits)))
        return pd.concat(tables)

    @cached_property
    def kaplan_meier(self) -> pd.DataFrame:
        """At the times that the figure's axis names."""
        if self.outcome.time_column is None:
            return pd.DataFrame()
        return pd.concat(
            _keyed({"method": method, "risk": third}, _survival(rows, self._ticks))
            for method, third, rows in self._thirds()
        )

    def shown_slopes(self) -> pd.DataFrame:
        table = self.calibration_slopes
        slopes = with_interval(table, "slope", "slope_low", "slope_high", "{:.2f}".format)
        horizons = (
            {f"Horizon, {self.outcome.unit}": table["horizon"].map("{:g}".format)}
            if "horizon" in table
            else {}
        )
        return pd.DataFrame(
            {
                "Method": table["method"],
                **horizons,
                "Mean prediction": table["predicted"].map(number),
                "Observed (95% interval)": with_interval(
                    table, "observed", "observed_low", "observed_high", number
                ),
                "Slope (95% interval)": ("none: " + table["remark"]).where(table["remark"] != "", slopes),
            }
        )

    def calibration_figures(self) -> dict[str, str]:
        """Images by the words for their horizon."""
        is_numeric = isinstance(self.outcome.kind, Numeric)
        titles = (
            ("Mean prediction", "Mean outcome") if is_numeric else ("Predicted probability", "Observed share")
        )
        return {
            when: figures.calibration_curves(lines, *titles)
            for when, lines in self._by_horizon(self.calibration)
        }

    def decision_figures(self) -> dict[str, str]:
        return {when: figures.decision_curves(lines) for when, lines in self._by_horizon(self.decision_curve)}

    def survival_figure(self) -> str | None:
        if self.outcome.time_column is None:
            return None
        panels: dict[str, dict[str, figures.SurvivalCurve]] = {}
        for method, third, rows in self._thirds():
            times = rows["time"]
            steps = np.unique([0, *_thinned(times[rows["label"] == 1]), times.max()])
            panels.setdefault(method, {})[third] = figures.SurvivalCurve(
                _survival(rows, steps),
                _thinned(times[rows["label"] == 0]),
                _survival(rows, self._ticks)["at_risk"].tolist(),
            )
        return figures.survival_curves(panels, _THIRDS, self._ticks, f"Time, {self.outcome.unit}")

    @cached_property
    def _forecasts(self) -> list[tuple[dict[str, Any], Forecast]]:
        return [
            ({"method": method} | ({} if horizon is None else {"horizon": horizon}), forecast)
            for method, rows in self.tested.items()
            for horizon, forecast in self.outcome.kind.forecasts(rows).items()
        ]

    @cached_property
    def _ticks(self) -> Scores:
        return figures.round_times(self.rows["time"].max())

    def _thirds(self) -> Iterator[tuple[str, str, pd.DataFrame]]:
        for method, rows in self.tested.items():
            for third, members in rows.groupby(rank_groups(rows["score"], len(_THIRDS))):
                yield method, _THIRDS[third], members

    def _by_horizon(self, table: pd.DataFrame) -> Iterator[tuple[str, dict[str, pd.DataFrame]]]:
        if table.empty:
            return
        for horizon, rows in table.groupby("horizon") if "horizon" in table else [(None, table)]:
            when = "" if horizon is None else f" by {horizon:g} {self.outcome.unit}"
            yield when, dict(list(rows.groupby("method", sort=False)))


def _keyed(keys: dict[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**keys)[[*keys, *table.columns]]


def _survival(rows: pd.DataFrame, at: Scores) -> pd.DataFrame:
    return survival_table(rows["time"], rows["label"], rows["patient_id"], at)


def _thinned(times: pd.Series) -> Scores:
    """The distinct times, or if they are many, the last in each of a number of equal stretches."""
    distinct = np.unique(times)
    if len(distinct) <= _MOST_TIMES:
        return distinct
    stretches = np.linspace(distinct[0], distinct[-1], _MOST_TIMES)
    return np.unique(distinct[np.searchsorted(distinct, stretches, "right") - 1])
