"""Write the study's tables, models and report."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from longnote.corpus.examples.table import KEYS
from longnote.io.storage import Location
from longnote.reports.pages import write_report
from longnote.schema import Indices
from longnote.tasks.outcome.examples.inputs import recipe_of
from longnote.tasks.outcome.examples.selection import with_keys
from longnote.tasks.outcome.kinds import Binary, Outcome
from longnote.tasks.outcome.meds import fits_meds, meds_predictions
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.splits import EVERYONE, LabelledSplit
from longnote.tasks.outcome.study.design import OutcomeDesign
from longnote.tasks.outcome.study.fitting import CURVE
from longnote.tasks.outcome.study.grid import Trial
from longnote.tasks.outcome.study.influence import influence_table
from longnote.tasks.outcome.study.report.findings import findings_of, joined_tables
from longnote.tasks.outcome.study.report.page import outcome_report
from longnote.tasks.outcome.study.report.paragraph import methods_paragraph
from longnote.tasks.outcome.study.results import Results
from longnote.training.provenance import patients_seen, read_clean_text, save_encoder

_SPLITS = ("train", "validation", "test")


def write_files(
    design: OutcomeDesign,
    results: Results,
    outcomes: Sequence[Outcome],
    common: dict[str, pd.DataFrame],
    test_patients_seen: dict[str, int],
    warnings: list[str],
    folder: Location,
) -> None:
    """Write the study's tables, predictions, models and report. `common` holds the tables that every study has."""
    saved = [trial for trial in results.finals if trial in results.scored and trial.fold in (None, EVERYONE)]
    tables = common | {
        "metrics": results.metrics,
        "folds": results.folds,
        "means": results.means,
        "subgroups": results.subgroups,
        "comparisons": results.comparisons,
        "splits": pd.DataFrame(split_sizes(design), dtype=object),
        "training": _training_curves(design, results.finals),
        "stack": _stacks(design, saved),
    }
    if design.settings.explain:
        models = {trial: design.saved_model(trial).learned() for trial in saved if trial.seed == 0}
        tables["explanations"] = influence_table(models, results.kinds)
    findings = findings_of(design, results, outcomes)
    methods = methods_paragraph(design, results, outcomes, tables["flow"], test_patients_seen)
    page, latex = outcome_report(
        design.settings, results, tables, findings, methods, test_patients_seen, warnings
    )
    write_report(folder, page, tables | joined_tables(findings), latex)
    (folder / "methods.txt").write_bytes(f"{methods}\n".encode())
    (folder / "predictions.parquet").write_table(with_keys(results.predictions))
    (folder / "examples.parquet").write_table(with_keys(_examples(design)))
    names = _model_names(results.finals)
    for trial in saved:
        _write_model(design, trial, folder / "models" / names[trial.outcome, trial.method, trial.seed])
    if fits_meds(design.examples.rows):
        for (outcome, method, _, seed), rows in results.tested.items():
            if isinstance(results.kinds[outcome], Binary):
                file = folder / "meds" / f"{names[outcome, method, seed]}.parquet"
                file.write_table(meds_predictions(rows.rename(columns={"score": "probability"})))


def split_sizes(design: OutcomeDesign) -> list[dict[str, Any]]:
    """The patients, examples and positives or events in each split of each outcome, under the first seed."""
    return [
        labels
        | {"split": name, "patients": len(design.patients(chosen)), "examples": len(chosen)}
        | split.kind.sizes(split.labels[chosen])
        for labels, seed, name, split, chosen in _splits(design)
        if seed == 0
    ]


def _splits(design: OutcomeDesign) -> Iterator[tuple[dict[str, Any], int, str, LabelledSplit, Indices]]:
    for (outcome, seed, fold), split in design.splits.items():
        for name in _SPLITS if fold != EVERYONE else ():
            labels = {"outcome": outcome} | ({} if fold is None else {"fold": fold})
            yield labels, seed, name, split, getattr(split, name)


def _examples(design: OutcomeDesign) -> pd.DataFrame:
    keys = design.examples.rows[KEYS.names].assign(note_count=[len(own) for own in design.examples.members])
    return pd.concat(
        keys.iloc[chosen]
        .assign(**labels, seed=seed, split=name)
        .join(split.label_rows(chosen).set_index("example"))
        for labels, seed, name, split, chosen in _splits(design)
    )


def _stacks(design: OutcomeDesign, trials: list[Trial]) -> pd.DataFrame:
    return pd.DataFrame(
        {"outcome": trial.outcome, "method": trial.method, "seed": trial.seed} | part
        for trial in trials
        if method_named(trial.method).tunes_itself
        for part in design.saved_model(trial).learned().parts["stack"]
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


def _write_model(design: OutcomeDesign, trial: Trial, folder: Location) -> None:
    design.saved_model(trial).folder.copy_folder_to(folder)
    if "snippets" in method_named(trial.method).reads:
        (design.tuning_folder(trial) / "encoder").copy_folder_to(folder / "encoder")
    elif (checkpoint := design.checkpoints.get(trial.method)) is not None:
        if native := recipe_of(trial.method, checkpoint, design.settings).native:
            native.save(folder / "encoder")
        save_encoder(
            checkpoint.load_model("auto"),  # mapped from its files, as the head may have little memory
            checkpoint.load_tokenizer(),
            patients_seen(checkpoint),
            folder / "encoder",
            read_clean_text(checkpoint),
            checkpoint.is_adapted,
        )


def _training_curves(design: OutcomeDesign, trials: list[Trial]) -> pd.DataFrame:
    stages = {"pre-finetuning": design.tuning_folder, "network": design.trial_folder}
    return pd.DataFrame(
        trial.labels
        | {"stage": stage, "epoch": epoch, f"validation_{design.split(trial).kind.main_metric}": score}
        for trial in trials
        for stage, folder_of in stages.items()
        if (file := folder_of(trial) / CURVE).exists()
        for epoch, score in enumerate(file.read_json())
    )
