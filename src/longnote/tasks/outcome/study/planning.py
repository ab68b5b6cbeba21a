"""Before any trial: read the labels, choose the examples, models and splits, and say what was chosen."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from longnote.corpus.examples.matching import example_counts
from longnote.corpus.examples.table import read_examples, refuse_unused_dates
from longnote.corpus.parts import Corpus
from longnote.corpus.splits import Holdout, load_holdout
from longnote.corpus.staging import StagedCorpus
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.encoding.precision import likely_device, study_precision
from longnote.errors import list_labels
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.workspace import Workspace
from longnote.tasks.outcome.examples.selection import Examples, select_examples
from longnote.tasks.outcome.labels.table import Labels
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.splits import FEWEST_TO_TELL, draw_splits, folds_if_needed
from longnote.tasks.outcome.study.design import (
    OutcomeDesign,
    resolve_models,
    with_cleaning_of,
    with_encoder_of,
)
from longnote.tasks.outcome.study.earlier import refuse_another_study
from longnote.tasks.outcome.study.grid import check_methods
from longnote.tasks.outcome.study.outputs import split_sizes
from longnote.training.provenance import hashed, patients_seen

log = logging.getLogger(__name__)


def read_labels(settings: OutcomeSettings, workspace: Workspace, corpus: Corpus | None) -> Labels:
    """Read and check the labels. Without a corpus, the checks that need one are left out."""
    assert settings.labels is not None
    with open_database(workspace.scratch, settings.memory_gb) as database:
        table = read_examples(database, settings.labels, settings, corpus)
    is_local = corpus is not None and not corpus.is_utc
    labels = Labels.of(table, settings, settings.date_format, None if is_local else settings.time_zone)
    check_methods(labels.outcomes, settings)
    if corpus:
        refuse_unused_dates(table, labels.unused, corpus, settings)
        if not settings.replace_study:
            refuse_another_study(workspace.output("outcome"), labels)
    return labels


def design_study(
    staged: StagedCorpus, labels: Labels, settings: OutcomeSettings, workspace: Workspace
) -> tuple[OutcomeDesign, list[dict[str, Any]]]:
    """The design, whose settings hold what was left to choose, and its flow table."""
    with open_database(workspace.scratch, settings.memory_gb) as database:
        examples, flow = select_examples(
            database,
            staged.draft,
            labels.table,
            settings.category,
            workspace.new_scratch(),
            list(labels.kinds),
        )
        holdout = load_holdout(database, settings, settings)
    _log_examples(examples, labels, example_counts(flow)["examples_without_notes"], settings)
    checkpoints = resolve_models(settings, workspace.output("pretrain").folder)
    settings = with_cleaning_of(checkpoints, with_encoder_of(checkpoints, settings))
    settings = _with_folds_if_needed(examples.rows, labels, holdout, checkpoints, settings)
    splits = draw_splits(examples.rows, labels.outcomes, holdout, settings.seeds, settings.folds)
    precision = study_precision(settings, workspace, likely_device(settings))
    covariates = examples.rows[labels.covariates]
    return OutcomeDesign(
        settings, precision, workspace.cache, examples, covariates, splits, checkpoints
    ), flow


def _with_folds_if_needed(
    rows: pd.DataFrame,
    labels: Labels,
    holdout: Holdout,
    checkpoints: dict[str, Checkpoint],
    settings: OutcomeSettings,
) -> OutcomeSettings:
    folds = folds_if_needed(rows, labels.outcomes, holdout) if settings.leaves_the_test_set_open else None
    if folds is None:
        return settings
    # A model that was pretrained on these patients can be tested only on those whom it left out.
    patients = hashed(rows["patient_id"])
    if any(patients_seen(checkpoint) & patients for checkpoint in checkpoints.values()):
        return settings
    log.info(f"A fixed test set would be too small, so every patient is tested, in {folds} folds.")
    seeds = settings.seeds if "seeds" in settings.model_fields_set else 1
    return settings.model_copy(update={"folds": folds, "seeds": seeds})


def _log_examples(examples: Examples, labels: Labels, without_notes: int, settings: OutcomeSettings) -> None:
    for name, kind in labels.kinds.items():
        rows = examples.rows[examples.rows[name].notna()]
        sizes = kind.sizes(rows[name].to_numpy(float))
        log.info(
            f"Predicting {name} ({kind.name}) for {len(rows):,} examples of {rows['patient_id'].nunique():,} patients"
            + "".join(f", with {count:,} {what}" for what, count in sizes.items())
            + "."
        )
    left_out = f" {without_notes:,} have none, and are left out." if without_notes else ""
    log.info(f"Each example uses {_limits(examples.rows)}.{left_out}")
    log.info(
        f"Subgroups: {list_labels(labels.subgroups) or 'none'}. "
        f"Columns that are not used: {list_labels(labels.unused) or 'none'}."
    )
    methods = [method_named(name) for name in settings.method]
    reads_in_order = any(method.is_network or method.ablation_of for method in methods)
    undated = examples.undated_notes() if reads_in_order else 0
    if undated:
        log.info(f"{undated:,} notes have no time, so they come last, in the order of their ids as text.")


def _limits(rows: pd.DataFrame) -> str:
    whose = "its encounter's notes" if rows["encounter_id"].notna().any() else "its patient's notes"
    return whose + (
        ", up to its prediction time" if rows["prediction_time"].notna().any() else ", of any time"
    )


def summarise_design(design: OutcomeDesign, labels: Labels, flow: list[dict[str, Any]]) -> Summary:
    """The part of the summary that is known before any trial."""
    counts = example_counts(flow)
    with_notes = flow[0]["examples"] - counts["examples_without_notes"]
    return {
        **counts,
        "repeated_rows": labels.repeated_rows,
        "unlabelled": {name: with_notes - int(design.examples.rows[name].count()) for name in labels.kinds},
        "kinds": {name: kind.describe() for name, kind in labels.kinds.items()},
        "covariates": labels.covariates,
        "warnings": list(_small_test_sets(design, labels)),
        "subgroups": labels.subgroups,
        "flow": flow,
        "splits": split_sizes(design),
    }


def _small_test_sets(design: OutcomeDesign, labels: Labels) -> Iterator[str]:
    for name, kind in labels.kinds.items():
        splits = [split for (own, seed, _), split in design.splits.items() if (own, seed) == (name, 0)]
        tested = np.concatenate([split.labels[split.test] for split in splits])
        if (count := kind.count(tested)) < FEWEST_TO_TELL:
            advice = "Add patients." if design.settings.folds else "Give --folds 5, or a larger --test-share."
            yield (
                f"For '{name}', only {len(tested):,} examples are tested, with {count:,} {kind.evidence}. That is too "
                f"small a test set to tell methods apart. {advice}"
            )
