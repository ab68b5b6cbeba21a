"""The outcome study's report."""

import io

import pandas as pd

from longnote.io.storage import Location
from longnote.reports import figures
from longnote.reports.pages import render
from longnote.reports.tables import intervals, mean_and_spread, number, p_value, to_latex
from longnote.tasks.outcome.paper import TABLE_1, TABLE_2
from longnote.tasks.outcome.results import Results
from longnote.tasks.outcome.settings import OutcomeSettings

_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "brier": "Brier score"}
_SHARES = {"male": "Male", "white": "White", "black": "Black", "hispanic_latino": "Hispanic/Latino"}
_SHARES |= {"asian": "Asian", "other": "Other"}


def outcome_report(
    settings: OutcomeSettings, results: Results, found: dict[str, pd.DataFrame], leaks: dict[str, int]
) -> tuple[str, dict[str, str]]:
    """Return the page, and its main tables in LaTeX by name. `found` holds the tables of the CSV files."""
    published = settings.published
    means = {name: _means(rows, published) for name, rows in found["means"].groupby("outcome", sort=False)}
    compared = {
        name: _comparisons(rows) for name, rows in found["comparisons"].groupby("outcome", sort=False)
    }
    cohorts = {"cohort": _cohort_statistics(settings), "published_cohort": TABLE_1} if published else {}
    tables = {name: _cohort(table) for name, table in cohorts.items() if table is not None}
    panels: dict[str, dict[str, pd.DataFrame]] = {}
    for (outcome, method, _), rows in results.complete.items():
        panels.setdefault(outcome, {})[method] = rows
    page = render(
        "tasks/outcome/report.html",
        found=found,
        means=means,
        compared=compared,
        tables=tables
        | {"flow": _titled(found["flow"].drop(columns="status")), "splits": _titled(found["splits"])},
        published_means=_published_means(TABLE_2) if published else None,
        subgroups={
            key: _subgroups(rows)
            for key, rows in found["subgroups"].groupby(["outcome", "subgroup"], sort=False)
        },
        models=found["means"].groupby("model", sort=False)["method"].unique().drop("none", errors="ignore"),
        roc=figures.roc_curves(panels, figures.LARGE) if panels else None,
        calibration=figures.calibration_curves(panels) if panels else None,
        training=_training_figure(found["training"]),
        settings=settings.model_dump(mode="json"),
        leaks=leaks,
    )
    for name, by_outcome in {"means": means, "comparisons": compared}.items():
        if by_outcome:
            tables[name] = pd.concat(by_outcome, names=["Outcome"]).reset_index(level=0)
    return page, {name: to_latex(table.reset_index(drop=True)) for name, table in tables.items()}


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize())


def _figures(rows: pd.DataFrame) -> dict[str, list[str]]:
    shown = {title: mean_and_spread(rows, name) for name, title in _METRICS.items()}
    interval = intervals(rows["auroc_low"], rows["auroc_high"])
    return {"AUROC": shown.pop("AUROC"), "AUROC, 95% interval": interval, **shown}


def _means(rows: pd.DataFrame, published: bool) -> pd.DataFrame:
    table = _titled(rows[["method"]]).assign(**_figures(rows))
    if published:
        theirs = rows[["outcome", "method"]].merge(TABLE_2, how="left")
        table["Published AUROC, not measured here"] = mean_and_spread(theirs, "auroc")
    return table


def _published_means(means: pd.DataFrame) -> pd.DataFrame:
    cells = means.assign(cell=mean_and_spread(means, "auroc")).set_index(["method", "outcome"])["cell"]
    return cells.unstack(sort=False).reset_index().rename(columns={"method": "Method"})


def _subgroups(rows: pd.DataFrame) -> pd.DataFrame:
    return _titled(rows[["method", "group", "examples", "positives"]]).assign(**_figures(rows))


def _comparisons(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "A": rows["method_a"],
            "B": rows["method_b"],
            "AUROC, A - B": rows["difference"].map("{:+.3f}".format),
            "95% interval": intervals(rows["ci_low"], rows["ci_high"]),
            "p": rows["p_bootstrap"].map(p_value),
            "p, Holm": rows["p_bootstrap_holm"].map(p_value),
            "Spread over seeds": rows["difference_std"].map(number),
        }
    )


def _cohort(statistics: pd.DataFrame) -> pd.DataFrame:
    """Laid out as the paper's Table 1."""
    sizes = statistics["admissions"]
    rows = {"Admissions": sizes.map("{:,}".format).tolist(), "Age": mean_and_spread(statistics, "age", 1)}
    for name, title in _SHARES.items():
        counts = zip(statistics[name], sizes, strict=True)
        rows[title] = [f"{count:,} ({count / size:.1%})" if size else "" for count, size in counts]
    rows |= {
        "Words": mean_and_spread(statistics, "words", 0),
        "Notes": mean_and_spread(statistics, "notes", 2),
    }
    return pd.DataFrame.from_dict(rows, "index", columns=list(statistics["group"])).reset_index(names="")


def _training_figure(training: pd.DataFrame) -> str | None:
    if training.empty:
        return None
    panels = {
        f"{outcome}: {stage}": dict(list(rows.groupby("method", sort=False)))
        for (outcome, stage), rows in training.groupby(["outcome", "stage"], sort=False)
    }
    return figures.training_curves(panels, "validation_auroc", "Validation AUROC", figures.LARGE)


def _cohort_statistics(settings: OutcomeSettings) -> pd.DataFrame | None:
    """`cohort` leaves its Table 1 beside its labels."""
    if not isinstance(settings.labels, str):
        return None
    file = Location.parse(settings.labels).parent / "statistics.csv"
    return pd.read_csv(io.BytesIO(file.read_bytes())) if file.exists() else None
