"""The outcome study's report."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from longnote.io.storage import Location
from longnote.reports import figures
from longnote.reports.pages import render
from longnote.reports.tables import differences, intervals, mean_and_spread, number, p_value, to_latex
from longnote.tasks.outcome.kinds import OutcomeKind
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.study.paper import TABLE_1, TABLE_2
from longnote.tasks.outcome.study.report.findings import Findings
from longnote.tasks.outcome.study.report.ratios import cautions, shown_ratios
from longnote.tasks.outcome.study.report.table_one import shown_table_one
from longnote.tasks.outcome.study.report.used_settings import used_settings
from longnote.tasks.outcome.study.results import Results

_TERMS_SHOWN = 20
_SHARES = {"male": "Male", "white": "White", "black": "Black", "hispanic_latino": "Hispanic/Latino"}
_SHARES |= {"asian": "Asian", "other": "Other"}


def outcome_report(
    settings: OutcomeSettings,
    results: Results,
    found: dict[str, pd.DataFrame],
    findings: Mapping[str, Findings],
    methods: str,
    test_patients_seen: dict[str, int],
    warnings: list[str],
) -> tuple[str, dict[str, str]]:
    """Return the page, and its main tables in LaTeX by name. `found` holds the tables of the CSV files."""
    published, kinds = settings.published, results.kinds
    means = {name: _means(rows, kinds[name], published) for name, rows in _by(found["means"], "outcome")}
    compared = {name: _comparisons(rows, kinds[name]) for name, rows in _by(found["comparisons"], "outcome")}
    cohorts = {"cohort": _cohort_statistics(settings), "published_cohort": TABLE_1} if published else {}
    tables = {name: _cohort(table) for name, table in cohorts.items() if table is not None}
    curves = {name: own.curves for name, own in findings.items() if own.curves}
    panels = {name: results.of_outcome(name) for name in curves}
    table_ones = {name: shown_table_one(own.table_one) for name, own in findings.items()}
    ratios = {
        name: shown_ratios(own.ratios, kinds[name]) for name, own in findings.items() if len(own.ratios)
    }
    page = render(
        "tasks/outcome/study/report/page.html",
        found=found,
        means=means,
        kinds=kinds,
        table_ones=table_ones,
        ratios=ratios,
        cautions={name: cautions(findings[name].ratios, curves[name].rows, kinds[name]) for name in ratios},
        curves=curves,
        methods=methods,
        resamples=results.resamples,
        compared=compared,
        tables=tables
        | {
            "flow": _titled(found["flow"].drop(columns="status")),
            "splits": _titled(found["splits"].fillna("")),
        },
        published_means=_published_means(TABLE_2) if published else None,
        added={
            name: _added(rows, found["means"], kinds[name])
            for name, rows in _by(results.added_by_notes, "outcome")
        },
        baselines={
            name: kinds[name].baseline(next(iter(lines.values()))["label"].to_numpy(float))
            for name, lines in panels.items()
        },
        subgroups={
            key: _subgroups(rows, kinds[key[0]])
            for key, rows in _by(found["subgroups"], "outcome", "subgroup")
        },
        stacks={key: _stack(rows, kinds[key[0]]) for key, rows in _by(found["stack"], "outcome", "method")},
        explanations={
            key: _influences(rows)
            for key, rows in _by(found.get("explanations", pd.DataFrame()), "outcome", "method", "source")
        },
        models=found["means"].groupby("model", sort=False)["method"].unique().drop("none", errors="ignore"),
        plots={name: kinds[name].plots(lines) for name, lines in panels.items()},
        training={
            name: _training_figure(rows, kinds[name]) for name, rows in _by(found["training"], "outcome")
        },
        warnings=warnings,
        study=settings.model_dump(mode="json"),
        settings=used_settings(settings),
        test_patients_seen=test_patients_seen,
    )
    for_papers = {"means": means, "comparisons": compared, "table_one": table_ones, "ratios": ratios}
    for name, by_outcome in for_papers.items():
        if by_outcome:
            tables[name] = pd.concat(by_outcome, names=["Outcome"]).reset_index(level=0).fillna("")
    return page, {name: to_latex(table.reset_index(drop=True)) for name, table in tables.items()}


def _by(table: pd.DataFrame, *columns: str) -> list[tuple[Any, pd.DataFrame]]:
    return (
        [] if table.empty else list(table.groupby(list(columns) if columns[1:] else columns[0], sort=False))
    )


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize())


def _figures(rows: pd.DataFrame, kind: OutcomeKind) -> dict[str, list[str]]:
    shown, main = (
        {title: mean_and_spread(rows, name) for name, title in kind.metrics.items()},
        kind.main_metric,
    )
    title, interval = kind.metrics[main], intervals(rows[f"{main}_low"], rows[f"{main}_high"])
    return {title: shown.pop(title), f"{title}, 95% interval": interval, **shown}


def _means(rows: pd.DataFrame, kind: OutcomeKind, published: bool) -> pd.DataFrame:
    table = _titled(rows[["method"]]).assign(**_figures(rows, kind))
    if published:
        theirs = rows[["outcome", "method"]].merge(TABLE_2, how="left")
        table["Published AUROC, not measured here"] = mean_and_spread(theirs, "auroc")
    return table


def _published_means(means: pd.DataFrame) -> pd.DataFrame:
    cells = means.assign(cell=mean_and_spread(means, "auroc")).set_index(["method", "outcome"])["cell"]
    return cells.unstack(sort=False).reset_index().rename(columns={"method": "Method"})


def _subgroups(rows: pd.DataFrame, kind: OutcomeKind) -> pd.DataFrame:
    counts = rows[["examples", *kind.sizes(np.zeros(0))]].astype(int)
    return _titled(rows[["method", "group"]].join(counts)).assign(**_figures(rows, kind))


def _added(rows: pd.DataFrame, means: pd.DataFrame, kind: OutcomeKind) -> pd.DataFrame:
    scores = (
        means[means["outcome"] == rows["outcome"].iloc[0]].set_index("method")[kind.main_metric].map(number)
    )
    title = kind.metrics[kind.main_metric]
    return pd.DataFrame(
        {
            "Method": rows["method_a"],
            f"{title}, covariates alone": rows["method_b"].map(scores),
            "With the notes": rows["method_a"].map(scores),
            **differences(rows, "The notes add"),
            "p, Holm": rows["p_bootstrap_holm"].map(p_value),
        }
    )


def _stack(rows: pd.DataFrame, kind: OutcomeKind) -> pd.DataFrame:
    parts = rows.groupby("part", sort=False)[["weight", "score"]].mean().map(number).reset_index()
    return parts.set_axis(["Part", "Weight", f"{kind.metrics[kind.main_metric]}, out of fold"], axis=1)


def _influences(rows: pd.DataFrame) -> pd.DataFrame:
    shown = rows.head(_TERMS_SHOWN).dropna(axis=1).drop(columns=["outcome", "method", "source"])
    return _titled(shown.assign(influence=shown["influence"].map("{:+.3f}".format)))


def _comparisons(rows: pd.DataFrame, kind: OutcomeKind) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "A": rows["method_a"],
            "B": rows["method_b"],
            **differences(rows, f"{kind.metrics[kind.main_metric]}, A - B"),
            "p": rows["p_bootstrap"].map(p_value),
            "p, Holm": rows["p_bootstrap_holm"].map(p_value),
        }
    )
    if (rows["seeds"] > 1).all():
        table["Spread over seeds"] = rows["difference_std"].map(number)
    return table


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


def _training_figure(training: pd.DataFrame, kind: OutcomeKind) -> str:
    first = training[training["fold"] == 0] if "fold" in training else training
    panels = {stage: dict(_by(rows, "method")) for stage, rows in _by(first, "stage")}
    title = f"Validation {kind.metrics[kind.main_metric]}"
    return figures.training_curves(panels, f"validation_{kind.main_metric}", title, figures.LARGE)


def _cohort_statistics(settings: OutcomeSettings) -> pd.DataFrame | None:
    """`cohort` leaves its Table 1 beside its labels."""
    if not isinstance(settings.labels, str):
        return None
    file = Location.parse(settings.labels).parent / "statistics.csv"
    return pd.read_csv(io.BytesIO(file.read_bytes())) if file.exists() else None
