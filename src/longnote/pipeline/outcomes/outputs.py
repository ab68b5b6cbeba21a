"""Write the study's tables, models and report."""

import io
import re
from typing import Any

import pandas as pd
import pyarrow as pa

from longnote.corpus.labels import KEYS
from longnote.models.provenance import patients_seen, save_encoder
from longnote.pipeline.outcomes.fitting import CURVE
from longnote.pipeline.outcomes.study import Study
from longnote.report.outcome import Findings, outcome_report
from longnote.report.tables import to_csv
from longnote.storage import Location
from longnote.tasks.outcome import paper
from longnote.tasks.outcome.grid import Trial
from longnote.tasks.outcome.meds import fits_meds, meds_predictions
from longnote.tasks.outcome.methods import SNIPPET_METHODS
from longnote.tasks.outcome.results import Results

_SPLITS = ("train", "validation", "test")


def write_outputs(
    study: Study,
    results: Results,
    flow: list[dict[str, Any]],
    failures: dict[Trial, str],
    leaks: dict[str, int],
    folder: Location,
) -> None:
    settings = study.settings
    findings = Findings(
        flow=pd.DataFrame(flow),
        splits=pd.DataFrame(split_sizes(study)),
        means=results.means,
        subgroups=results.subgroups,
        comparisons=results.comparisons,
        predictions=results.complete,
        training=_training_curves(study, results.chosen),
        failures=pd.DataFrame(
            trial.labels | {"parameters": trial.parameters_text, "reason": why}
            for trial, why in failures.items()
        ),
        leaks=leaks,
        cohort=_cohort_statistics(study) if settings.published else None,
        published={"cohort": paper.TABLE_1, "means": paper.TABLE_2} if settings.published else None,
        settings=settings.model_dump(mode="json"),
    )
    page, latex = outcome_report(findings)
    shown = ("flow", "splits", "means", "subgroups", "comparisons", "training", "failures")
    tables = {"metrics": results.metrics, "search": results.search} | {
        name: getattr(findings, name) for name in shown
    }
    texts = {f"{name}.csv": to_csv(table) for name, table in tables.items() if len(table.columns)}
    texts |= {f"latex/{name}.tex": text for name, text in latex.items()} | {"report.html": page}
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    for name, table in {"predictions": results.predictions, "examples": _examples(study)}.items():
        (folder / f"{name}.parquet").write_table(with_keys(table))
    names = _model_names(results.chosen)
    for trial in (trial for trial in results.chosen if trial in results.scored):
        _write_model(study, trial, folder / "models" / names[trial])
        if fits_meds(study.examples.rows):
            rows = results.predictions.merge(pd.DataFrame([trial.labels]))
            (folder / "meds" / f"{names[trial]}.parquet").write_table(meds_predictions(rows))


def with_keys(table: pd.DataFrame) -> pa.Table:
    """The keys keep their types even where they are all null."""
    converted = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    return converted.cast(
        pa.schema(KEYS.field(f.name) if f.name in KEYS.names else f for f in converted.schema)
    )


def split_sizes(study: Study) -> list[dict[str, Any]]:
    """Under the first seed."""
    return [
        {"outcome": outcome, "split": name, "patients": len(study.patients(chosen)), "examples": len(chosen)}
        | {"positives": int(task.labels[chosen].sum())}
        for (outcome, seed), task in study.tasks.items()
        if seed == 0
        for name in _SPLITS
        for chosen in [getattr(task, name)]
    ]


def _examples(study: Study) -> pd.DataFrame:
    keys = study.examples.rows[KEYS.names].assign(note_count=[len(own) for own in study.examples.members])
    return pd.concat(
        keys.iloc[chosen].assign(
            outcome=outcome, seed=seed, split=name, label=task.labels[chosen].astype(int)
        )
        for (outcome, seed), task in study.tasks.items()
        for name in _SPLITS
        for chosen in [getattr(task, name)]
    )


def _model_names(trials: list[Trial]) -> dict[Trial, str]:
    """A label's name may hold anything, so it is made safe, and numbered if that makes two alike."""
    safe = {trial.outcome: re.sub(r"\W", "_", trial.outcome)[:80] for trial in trials}
    if len({name.lower() for name in safe.values()}) < len(safe):
        safe = {outcome: f"{number}_{name}" for number, (outcome, name) in enumerate(safe.items(), 1)}
    return {trial: f"{safe[trial.outcome]}-{trial.method}-seed{trial.seed}" for trial in trials}


def _write_model(study: Study, trial: Trial, folder: Location) -> None:
    (study.trial_folder(trial) / "model").copy_folder_to(folder)
    if trial.method in SNIPPET_METHODS:
        (study.tuning_folder(trial) / "encoder").copy_folder_to(folder / "encoder")
    elif (checkpoint := study.checkpoints.get(trial.method)) is not None:
        save_encoder(
            checkpoint.load_model(),
            checkpoint.load_tokenizer(),
            patients_seen(checkpoint),
            folder / "encoder",
        )


def _training_curves(study: Study, trials: list[Trial]) -> pd.DataFrame:
    stages = {"pre-finetuning": study.tuning_folder, "network": study.trial_folder}
    return pd.DataFrame(
        trial.labels | {"stage": stage, "epoch": epoch, "validation_auroc": auroc}
        for trial in trials
        for stage, folder_of in stages.items()
        if (file := folder_of(trial) / CURVE).exists()
        for epoch, auroc in enumerate(file.read_json())
    )


def _cohort_statistics(study: Study) -> pd.DataFrame | None:
    """`cohort` leaves its Table 1 beside its labels."""
    file = Location.parse(str(study.settings.labels)).parent / "statistics.csv"
    return pd.read_csv(io.BytesIO(file.read_bytes())) if file.exists() else None
