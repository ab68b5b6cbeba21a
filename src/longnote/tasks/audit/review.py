"""The rows of the queue, and the reviewer's list that is made from them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longnote.corpus.names import find
from longnote.corpus.parts import Corpus
from longnote.matcher.evidence.features import FEATURES, MEANING_SCALE, SIMILARITIES
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.registration.check import RegistrationCheck
from longnote.matcher.score_table import suspicion
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.schema import Scores
from longnote.tasks.audit.context import AlertContext
from longnote.tasks.audit.decisions.tables import SEEN
from longnote.tasks.audit.explanation import explain

_FIRST = ["rank", "note_id", "patient_id", "suspicion", "suggested_patient_id", "decision", "evidence"]
_DECISION = ["right_patient_id", "comment", "reviewer", "decided_at"]
# Names that a kept column must not take, since they are read back or are added with --excerpts.
_RESERVED = ["correct_patient_id", "comments", "decided_by", "note_date", "excerpt"]


def similarities(features: NDArray[np.floating]) -> dict[str, Scores]:
    """Each similarity's mean, as a reader sees it: a cosine for meaning, else standard deviations above chance."""
    means = {name: features[..., FEATURES.index(name)].astype(float) for name in SIMILARITIES}
    means["meaning"] = means["meaning"] / MEANING_SCALE
    return {name: np.round(values, 2 if name == "meaning" else 1) + 0.0 for name, values in means.items()}


def alert_rows(
    note_table: NoteTable, alerts: NoteScores, contexts: list[AlertContext], check: RegistrationCheck | None
) -> pd.DataFrame:
    """The queue's rows for these alerts, indexed by note number."""
    carriers = [
        " ".join(note_table.notes_at(np.array(context.carriers, int))) or None for context in contexts
    ]
    evidence = [explain(alerts, row, context, note_table, check) for row, context in enumerate(contexts)]
    columns = {
        "note_id": note_table.notes_at(alerts.notes),
        "patient_id": note_table.patients_at(note_table.owner[alerts.notes]),
        "log_ratio": alerts.log_ratio,
        "suggested_patient_id": note_table.patients_at(alerts.charts[:, 1]),
        "evidence": pd.array(evidence, "str"),
        "nearest_note_filed": note_table.notes_at(alerts.nearest[:, 0]),
        "nearest_note_suggested": note_table.notes_at(alerts.nearest[:, 1]),
        "copy_in_patient_id": note_table.patients_at(alerts.copies[:, 0]),
        "carried_by_notes": pd.array(carriers, "str"),
    }
    for name, values in similarities(alerts.features).items():
        for column, side in enumerate(("filed", "suggested")):
            columns[f"{name}_{side}"] = np.where(alerts.nearest[:, column] >= 0, values[:, column], np.nan)
    return pd.DataFrame(columns, alerts.notes)


def review_list(
    listed: pd.DataFrame, note_table: NoteTable, corpus: Corpus, misfile_rate: float, run: int
) -> tuple[pd.DataFrame, list[str]]:
    """The table of review.csv, and its names for the kept columns."""
    table = listed.drop(columns="log_ratio").assign(
        rank=np.arange(1, len(listed) + 1),
        suspicion=suspicion(listed["log_ratio"].to_numpy(), misfile_rate).round(4),
        seen_text=note_table.notes["text_hash"].array.take(listed.index),
        seen_run=run,
    )
    block = note_table.block(listed.index.to_numpy())
    columns = ["charttime", "chartdate", "category", *corpus.kept_columns]
    notes = block.read(corpus, columns).to_pandas() if len(block) else pd.DataFrame(columns=columns)
    kept = {name: f"kept_{name}" if find([*table, *_RESERVED], [name]) else name for name in columns[3:]}
    described = (
        notes[columns[2:]]
        .rename(columns=kept)
        .assign(note_date=note_dates(notes, corpus.is_utc))
        .set_axis(block.numbers)
    )
    first = [*_FIRST, "note_date", "category", *kept.values(), *_DECISION]
    table = table.join(described)
    others = [name for name in table if name not in [*first, *SEEN]]
    return table[[*first, *others, *SEEN]], list(kept.values())


def note_dates(notes: pd.DataFrame, is_utc: bool) -> pd.Series:
    """Each note's time to the minute, or else its date, as text.

    A time in UTC says so. If it falls on another day than the one that was written, that day goes first.
    """
    days = written_days(notes)
    times = _formatted(notes["charttime"], "%Y-%m-%d %H:%M UTC" if is_utc else "%Y-%m-%d %H:%M")
    if is_utc:
        times = times.mask(times.str[:10] != days, days + " (" + times + ")")
    return times.fillna(days)


def written_days(notes: pd.DataFrame) -> pd.Series:
    """Each note's day as it was written, as text. Filters go by it."""
    return notes["chartdate"].astype("str").fillna(_formatted(notes["charttime"], "%Y-%m-%d"))


def _formatted(times: pd.Series, pattern: str) -> pd.Series:
    return pd.to_datetime(times).dt.strftime(pattern).astype("str")
