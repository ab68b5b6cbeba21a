"""Write the study's tables, models and report."""

import re
from typing import Any

import pandas as pd

from longnote.corpus.labels import KEYS
from longnote.io.storage import Location
from longnote.reports.pages import write_report
from longnote.tasks.outcome.examples import with_keys
from longnote.tasks.outcome.fitting import CURVE
from longnote.tasks.outcome.grid import Trial
from longnote.tasks.outcome.inputs import recipe_of
from longnote.tasks.outcome.meds import fits_meds, meds_predictions
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.report import outcome_report
from longnote.tasks.outcome.results import Results
from longnote.tasks.outcome.study import OutcomeStudy
from longnote.training.provenance import patients_seen, save_encoder

_SPLITS = ("train", "validation", "test")


def write_outputs(
    study: OutcomeStudy,
    results: Results,
    flow: list[dict[str, Any]],
    failures: pd.DataFrame,
    leaks: dict[str, int],
    folder: Location,
) -> None:
    """Write the study's tables, predictions, models and report."""
    tables = {
        name: getattr(results, name) for name in ("metrics", "search", "means", "subgroups", "comparisons")
    }
    tables |= {"flow": pd.DataFrame(flow), "splits": pd.DataFrame(split_sizes(study)), "failures": failures}
    tables["training"] = _training_curves(study, results.chosen)
    page, latex = outcome_report(study.settings, results, tables, leaks)
    write_report(folder, page, tables, latex)
    for name, table in {"predictions": results.predictions, "examples": _examples(study)}.items():
        (folder / f"{name}.parquet").write_table(with_keys(table))
    names = _model_names(results.chosen)
    for trial in (trial for trial in results.chosen if trial in results.scored):
        _write_model(study, trial, folder / "models" / names[trial])
        if fits_meds(study.examples.rows):
            rows = results.predictions.merge(pd.DataFrame([trial.labels]))
            (folder / "meds" / f"{names[trial]}.parquet").write_table(meds_predictions(rows))


def split_sizes(study: OutcomeStudy) -> list[dict[str, Any]]:
    """The patients, examples and positives in each split of each outcome, under the first seed."""
    return [
        {"outcome": outcome, "split": name, "patients": len(study.patients(chosen)), "examples": len(chosen)}
        | {"positives": int(split.labels[chosen].sum())}
        for (outcome, seed), split in study.splits.items()
        if seed == 0
        for name in _SPLITS
        for chosen in [getattr(split, name)]
    ]


def _examples(study: OutcomeStudy) -> pd.DataFrame:
    keys = study.examples.rows[KEYS.names].assign(note_count=[len(own) for own in study.examples.members])
    return pd.concat(
        keys.iloc[chosen].assign(
            outcome=outcome, seed=seed, split=name, label=split.labels[chosen].astype(int)
        )
        for (outcome, seed), split in study.splits.items()
        for name in _SPLITS
        for chosen in [getattr(split, name)]
    )


def _model_names(trials: list[Trial]) -> dict[Trial, str]:
    """A label's name may hold anything, so it is made safe, and numbered if that makes two alike."""
    safe = {trial.outcome: re.sub(r"\W", "_", trial.outcome)[:80] for trial in trials}
    if len({name.lower() for name in safe.values()}) < len(safe):
        safe = {outcome: f"{number}_{name}" for number, (outcome, name) in enumerate(safe.items(), 1)}
    return {trial: f"{safe[trial.outcome]}-{trial.method}-seed{trial.seed}" for trial in trials}


def _write_model(study: OutcomeStudy, trial: Trial, folder: Location) -> None:
    (study.trial_folder(trial) / "model").copy_folder_to(folder)
    if method_named(trial.method).reads == "snippets":
        (study.tuning_folder(trial) / "encoder").copy_folder_to(folder / "encoder")
    elif (checkpoint := study.checkpoints.get(trial.method)) is not None:
        if native := recipe_of(trial.method, checkpoint, study.settings).native:
            native.save(folder / "encoder")
        save_encoder(
            checkpoint.load_model(),
            checkpoint.load_tokenizer(),
            patients_seen(checkpoint),
            folder / "encoder",
        )


def _training_curves(study: OutcomeStudy, trials: list[Trial]) -> pd.DataFrame:
    stages = {"pre-finetuning": study.tuning_folder, "network": study.trial_folder}
    return pd.DataFrame(
        trial.labels | {"stage": stage, "epoch": epoch, "validation_auroc": auroc}
        for trial in trials
        for stage, folder_of in stages.items()
        if (file := folder_of(trial) / CURVE).exists()
        for epoch, auroc in enumerate(file.read_json())
    )
