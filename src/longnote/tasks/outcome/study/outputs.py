"""Write the study's tables, models and report."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from longnote.corpus.labels import KEYS
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.reports.pages import write_report
from longnote.schema import Indices
from longnote.tasks.outcome.examples.inputs import recipe_of
from longnote.tasks.outcome.examples.selection import with_keys
from longnote.tasks.outcome.influence import influence_table
from longnote.tasks.outcome.kinds import Binary
from longnote.tasks.outcome.meds import fits_meds, meds_predictions
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.splits import EVERYONE, LabelledSplit
from longnote.tasks.outcome.study.design import OutcomeStudy
from longnote.tasks.outcome.study.fitting import CURVE
from longnote.tasks.outcome.study.grid import Trial
from longnote.tasks.outcome.study.report import outcome_report
from longnote.tasks.outcome.study.results import Results
from longnote.training.provenance import patients_seen, read_clean_text, save_encoder

_SPLITS = ("train", "validation", "test")


def write_outputs(
    study: OutcomeStudy,
    results: Results,
    planned: Summary,
    failures: pd.DataFrame,
    leaks: dict[str, int],
    folder: Location,
) -> None:
    """Write the study's tables, predictions, models and report."""
    names = ("metrics", "folds", "search", "means", "subgroups", "comparisons")
    tables = {name: getattr(results, name) for name in names} | {"failures": failures}
    tables |= {"flow": pd.DataFrame(planned["flow"]), "splits": pd.DataFrame(planned["splits"], dtype=object)}
    tables["training"] = _training_curves(study, results.chosen)
    kept = [trial for trial in results.chosen if trial in results.scored and trial.fold in (None, EVERYONE)]
    tables["stack"] = _stacks(study, kept)
    if study.settings.explain:
        linear = [trial for trial in kept if trial.seed == 0]
        models = {trial: study.saved_model(trial).learned() for trial in linear}
        tables["explanations"] = influence_table(models, results.kinds)
    page, latex = outcome_report(study.settings, results, tables, leaks, planned["warnings"])
    write_report(folder, page, tables, latex)
    for name, table in {"predictions": results.predictions, "examples": _examples(study)}.items():
        (folder / f"{name}.parquet").write_table(with_keys(table))
    named = _model_names(results.chosen)
    for trial in kept:
        _write_model(study, trial, folder / "models" / named[trial.outcome, trial.method, trial.seed])
    for (outcome, method, _, seed), rows in results.tested.items() if fits_meds(study.examples.rows) else ():
        if isinstance(results.kinds[outcome], Binary):
            file = folder / "meds" / f"{named[outcome, method, seed]}.parquet"
            file.write_table(meds_predictions(rows.rename(columns={"score": "probability"})))


def split_sizes(study: OutcomeStudy) -> list[dict[str, Any]]:
    """The patients, examples and positives or events in each split of each outcome, under the first seed."""
    return [
        labels
        | {"split": name, "patients": len(study.patients(chosen)), "examples": len(chosen)}
        | split.kind.sizes(split.labels[chosen])
        for labels, seed, name, split, chosen in _splits(study)
        if seed == 0
    ]


def _splits(study: OutcomeStudy) -> Iterator[tuple[dict[str, Any], int, str, LabelledSplit, Indices]]:
    for (outcome, seed, fold), split in study.splits.items():
        for name in _SPLITS if fold != EVERYONE else ():
            labels = {"outcome": outcome} | ({} if fold is None else {"fold": fold})
            yield labels, seed, name, split, getattr(split, name)


def _examples(study: OutcomeStudy) -> pd.DataFrame:
    keys = study.examples.rows[KEYS.names].assign(note_count=[len(own) for own in study.examples.members])
    return pd.concat(
        keys.iloc[chosen]
        .assign(**labels, seed=seed, split=name)
        .join(split.label_rows(chosen).set_index("example"))
        for labels, seed, name, split, chosen in _splits(study)
    )


def _stacks(study: OutcomeStudy, trials: list[Trial]) -> pd.DataFrame:
    return pd.DataFrame(
        {"outcome": trial.outcome, "method": trial.method, "seed": trial.seed} | part
        for trial in trials
        if method_named(trial.method).tunes_itself
        for part in study.saved_model(trial).learned().parts["stack"]
    )


def _model_names(trials: list[Trial]) -> dict[tuple[str, str, int], str]:
    """A label's name may hold anything, so it is made safe, and numbered if that makes two alike."""
    safe = {trial.outcome: re.sub(r"\W", "_", trial.outcome)[:80] for trial in trials}
    if len({name.lower() for name in safe.values()}) < len(safe):
        safe = {outcome: f"{number}_{name}" for number, (outcome, name) in enumerate(safe.items(), 1)}
    return {
        (trial.outcome, trial.method, trial.seed): f"{safe[trial.outcome]}-{trial.method}-seed{trial.seed}"
        for trial in trials
    }


def _write_model(study: OutcomeStudy, trial: Trial, folder: Location) -> None:
    study.saved_model(trial).folder.copy_folder_to(folder)
    if "snippets" in method_named(trial.method).reads:
        (study.tuning_folder(trial) / "encoder").copy_folder_to(folder / "encoder")
    elif (checkpoint := study.checkpoints.get(trial.method)) is not None:
        if native := recipe_of(trial.method, checkpoint, study.settings).native:
            native.save(folder / "encoder")
        save_encoder(
            checkpoint.load_model(),
            checkpoint.load_tokenizer(),
            patients_seen(checkpoint),
            folder / "encoder",
            read_clean_text(checkpoint),
        )


def _training_curves(study: OutcomeStudy, trials: list[Trial]) -> pd.DataFrame:
    stages = {"pre-finetuning": study.tuning_folder, "network": study.trial_folder}
    return pd.DataFrame(
        trial.labels
        | {"stage": stage, "epoch": epoch, f"validation_{study.split(trial).kind.main_metric}": score}
        for trial in trials
        for stage, folder_of in stages.items()
        if (file := folder_of(trial) / CURVE).exists()
        for epoch, score in enumerate(file.read_json())
    )
