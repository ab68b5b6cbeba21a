"""The identification study's report."""

import pandas as pd

from longnote.reports import figures
from longnote.reports.pages import render
from longnote.reports.tables import differences, intervals, mean_and_spread, number, p_value, to_latex
from longnote.schema import Indices
from longnote.tasks.identify.design import IdentificationDesign
from longnote.tasks.identify.paper import PUBLISHED, Published, departures
from longnote.tasks.identify.results import Results

_METRICS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1", "auc": "AUC"}
_FEATURES = {
    "concat": "Concatenation, as published",
    "interaction": "Interaction features",
    "none": "Cosine, untrained",
    "matcher": "The matcher of longnote audit",
}
_BERT_LIMIT = 512


def identification_report(
    design: IdentificationDesign,
    results: Results,
    found: dict[str, pd.DataFrame],
    note_tokens: Indices,
    token_unit: str,
    test_patients_seen: dict[str, int],
) -> tuple[str, dict[str, str]]:
    """Return the page, and its tables in LaTeX by name. `found` holds the tables of the CSV files."""
    published = PUBLISHED.get(design.settings.published or "")
    best = {
        features: _best(rows, published if features == "concat" else None)
        for features, rows in _by_features(found["best"])
    }
    compared = {features: _comparisons(rows) for features, rows in _by_features(found["comparisons"])}
    tables = {
        "flow": _flow(found["flow"]),
        "lengths": _lengths(found["lengths"]),
        "classifiers": _classifiers(found["metrics"]),
    }
    if published:
        tables |= {
            "published_lengths": _lengths(published.lengths),
            "published_results": _published(published),
        }
    page = render(
        "tasks/identify/report.html",
        found=found,
        tables=tables,
        best=best,
        compared=compared,
        titles=_FEATURES,
        models=found["best"].groupby("model", sort=False)["encoder"].unique().drop("none", errors="ignore"),
        share_long=(note_tokens > _BERT_LIMIT).mean(),
        histogram=figures.length_histogram(note_tokens, _BERT_LIMIT),
        roc=_roc_figures(results),
        training=_training_figure(found["training"]),
        settings=design.settings.model_dump(mode="json"),
        published=published,
        splits=design.split_sizes,
        token_unit=token_unit,
        test_patients_seen=test_patients_seen,
        departures=departures(design.settings, design.recipes, found["flow"].to_dict("records")),
    )
    tables |= {f"best_{features}": table for features, table in best.items()}
    tables |= {f"comparisons_{features}": table for features, table in compared.items()}
    return page, {name: to_latex(table) for name, table in tables.items()}


def _by_features(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(features, rows) for features in _FEATURES if len(rows := table[table["features"] == features])]


def _flow(flow: pd.DataFrame) -> pd.DataFrame:
    counts = {
        "notes_removed": "Notes removed",
        "patients_removed": "Patients removed",
        "notes": "Notes",
        "patients": "Patients",
    }
    shown = {title: flow[name].map("{:,}".format) for name, title in counts.items()}
    return pd.DataFrame({"Rule": flow["rule"], "Status": flow["status"], **shown})


def _lengths(lengths: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Notes": lengths["notes"],
            "Set": lengths["set"],
            "Tokens": mean_and_spread(lengths, "tokens", 1),
            "Sentences": mean_and_spread(lengths, "sentences", 1),
            "Vocabulary": [number(size, 0) for size in lengths["vocabulary"]],
        }
    )


def _best(rows: pd.DataFrame, published: Published | None) -> pd.DataFrame:
    table = rows[["encoder", "pooling", "classifier"]].rename(columns=str.capitalize)
    for name, title in _METRICS.items():
        table[title] = mean_and_spread(rows, name)
    table["AUC, 95% interval"] = intervals(rows["auc_low"], rows["auc_high"])
    if rows["top1"].notna().any():
        table["Ranked first"] = mean_and_spread(rows, "top1")
    if published:
        theirs = rows[["encoder", "pooling"]].merge(published.results, how="left")
        table["Published AUC"] = [number(auc, 2) for auc in theirs["auc"]]
    return table


def _published(published: Published) -> pd.DataFrame:
    results = published.results
    figures = {title: [number(value, 2) for value in results[name]] for name, title in _METRICS.items()}
    return results[["encoder", "pooling", "classifier"]].rename(columns=str.capitalize).assign(**figures)


def _classifiers(metrics: pd.DataFrame) -> pd.DataFrame:
    def summarise(aucs: pd.Series) -> str:
        if failed := int(aucs.isna().sum()):
            return f"{failed} of {len(aucs)} failed"
        return mean_and_spread(pd.DataFrame({"auc": [aucs.mean()], "auc_std": [aucs.std()]}), "auc")[0]

    trained = metrics[~metrics["classifier"].isin(["cosine", "fusion"])]
    cells = trained.groupby(["encoder", "pooling", "features", "classifier"], sort=False)["auc"].agg(
        summarise
    )
    table = cells.unstack(sort=False).reset_index()
    return table.rename(columns={name: name.capitalize() for name in ("encoder", "pooling", "features")})


def _comparisons(rows: pd.DataFrame) -> pd.DataFrame:
    other_features = (", " + rows["features_b"]).where(rows["features_b"] != rows["features"], "")
    table = pd.DataFrame(
        {
            "A": rows["encoder_a"] + ", " + rows["pooling_a"],
            "B": rows["encoder_b"] + ", " + rows["pooling_b"] + other_features,
            **differences(rows, "AUC, A - B"),
            "p, paired": rows["p_paired"].map(p_value),
            "p, corrected": rows["p_corrected"].map(p_value),
            "p, corrected, Holm": rows["p_corrected_holm"].map(p_value),
        }
    )
    return table.assign(Remark=rows["remark"]) if rows["remark"].ne("").any() else table


def _roc_figures(results: Results) -> dict[str, str]:
    panels: dict[str, dict[str, dict[str, pd.DataFrame]]] = {}
    for row in (row for row, trials in results.chosen.items() if trials):
        panels.setdefault(row.features, {}).setdefault(row.encoder, {})[row.pooling] = (
            results.best_predictions(row)
        )
    return {features: figures.roc_curves(panels[features]) for features in _FEATURES if features in panels}


def _training_figure(training: pd.DataFrame) -> str | None:
    if training.empty:
        return None
    by_encoder = training.groupby("encoder", sort=False)
    return figures.training_curves(
        {name: dict(list(rows.groupby("pooling", sort=False))) for name, rows in by_encoder}
    )
