"""Weigh what notes say of their patients, and add it to the matcher's scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longnote.corpus.parts import Corpus
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.matcher.inputs.conflicts import AGREES, CONFLICTS
from longnote.matcher.inputs.note_table import Block, NoteTable
from longnote.matcher.registration.identity import (
    BY_BIRTH_DATE,
    BY_NAME,
    BY_PART_OF_NAME,
    BY_RECORD,
    TRAITS,
    Identities,
    Stated,
)
from longnote.matcher.registration.table import Registration
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.matcher.settings import CheckingSettings
from longnote.schema import Indices, Scores
from longnote.sharding import ShardMap, in_process

# For each of `TRAITS`, how often it is assumed to conflict: under a random patient, and under the right one.
_IF_WRONG, _IF_RIGHT = np.array([0.5, 0.95, 0.999]), np.array([0.003, 0.01, 0.002])
# The log likelihood ratio of each way of pointing at another patient, from NOT_AT_ALL to BY_RECORD.
_POINTING = np.array([0, 4, 4, 7.5, 9, 12, 14])
# A header may be filled in from the chart, and a later note may copy a misfiled one. So neither the registration
# nor the chart can vouch for a note by more than this against the other.
_MOST_VOUCHING = 3
_USUAL_CHARTS, _USUAL_CHARTS_AS_SUBJECT, _USUAL_NOTES = 3, 10, 4


@dataclass(frozen=True)
class RegistrationCheck:
    """The result of checking some notes against the registration table."""

    registration: Registration
    notes: Indices
    own: Indices  # the row of each note's patient, or -1
    stated: Stated
    identities: Identities
    is_usual: NDArray[np.bool_]  # the name that it gives is a clinician's, a relative's or a nickname

    @classmethod
    def run(
        cls,
        settings: CheckingSettings,
        scratch: Location,
        corpus: Corpus,
        note_table: NoteTable,
        notes: Indices,
        earlier: pd.DataFrame | None = None,
        shard_map: ShardMap = in_process,
    ) -> Self | None:
        """Check these notes, if there are any and a table was given. `earlier` holds the scores of the others."""
        if settings.patients is None:
            return None
        with open_database(scratch, settings.memory_gb) as database:
            registration = Registration.read(database, settings.patients, settings)
        if not len(notes):
            return None
        own = registration.rows_of(note_table.patient_ids)[note_table.owner[notes]]
        blocks = note_table.blocks(notes)
        work = [(block, own[np.searchsorted(notes, block.numbers)]) for block in blocks]
        stated, identities = zip(*shard_map(_read, (corpus, registration), work), strict=True)
        check = cls(registration, notes, own, Stated.joined(stated), Identities.joined(identities), notes < 0)
        return replace(check, is_usual=check._usual_names(note_table, earlier))

    def named_patients(self) -> pd.Series:
        """By note number, the other patient whose name or record number a note gives in place of its own."""
        named = np.where(self.identities.how > BY_BIRTH_DATE, self.identities.pointed[:, 0], -1)
        return pd.Series(self.registration.patient_ids.array.take(named, allow_fill=True), self.notes)

    @cached_property
    def outcomes(self) -> NDArray[np.int8]:
        """Of each note's traits against its own patient."""
        return self.stated.against(self.registration, self.own[:, None])[:, 0]

    @cached_property
    def how(self) -> Indices:
        """How each note points at another patient, where that counts as evidence."""
        return self.identities.how * ~self.is_usual * (self._for_pointed > 0)

    @cached_property
    def log_ratio(self) -> Scores:
        """The log likelihood ratio of a wrong filing, by the registration alone."""
        agreement = (self.outcomes == AGREES) @ np.log(
            1 - _IF_WRONG
        ) - _MOST_VOUCHING * self.identities.names_own
        unpointed = self._conflict(self.outcomes) + np.maximum(agreement, -_MOST_VOUCHING)
        return np.where(self.how > 0, self._for_pointed, unpointed)

    def applied(self, note_table: NoteTable, scored: NoteScores) -> tuple[NoteTable, NoteScores]:
        """Add the evidence to the scores of the same notes. A suggested patient may now be one without notes."""
        note_table = note_table.with_patients(self.registration.patient_ids)
        is_judged = self.outcomes.any(axis=1) | self.identities.names_own | (self.how > 0)
        by_chart = np.where(is_judged, np.nan_to_num(scored.log_ratio), scored.log_ratio)
        by_chart = np.where(self.log_ratio > 0, np.maximum(by_chart, -_MOST_VOUCHING), by_chart)
        return note_table, replace(self._reranked(note_table, scored), log_ratio=by_chart + self.log_ratio)

    def _reranked(self, note_table: NoteTable, scored: NoteScores) -> NoteScores:
        """Put first the candidate that fits best by the registration too."""
        row_of = np.append(self.registration.patient_ids.get_indexer(note_table.patient_ids), -1)
        chart_of = np.append(note_table.patient_ids.get_indexer(self.registration.patient_ids), -1)
        is_pointing = (self.how > 0) & ~self.identities.is_ambiguous
        pointed = np.where(is_pointing[:, None], chart_of[self.identities.pointed], -1)
        charts, nearest, scores = scored.charts.copy(), scored.nearest.copy(), scored.scores.copy()
        scores[:, 1:] -= self._conflict(self.stated.against(self.registration, row_of[charts[:, 1:]]))
        is_pointed = (charts[:, 1:, None] == pointed[:, None]).any(axis=2) & (charts[:, 1:] >= 0)
        unfound = np.flatnonzero(is_pointing & ~is_pointed.any(axis=1))
        charts[unfound, -1], nearest[unfound, -1], is_pointed[unfound, -1] = pointed[unfound, 0], -1, True
        order = np.column_stack([np.zeros(len(charts), int), 1 + np.lexsort((-scores[:, 1:], ~is_pointed))])
        features = scored.features.copy()
        features[order[:, 1] != 1, 1] = np.nan  # they are those of the matcher's own choice
        rows = np.arange(len(order))[:, None], order
        return replace(
            scored, charts=charts[rows], nearest=nearest[rows], scores=scores[rows], features=features
        )

    @cached_property
    def _for_pointed(self) -> Scores:
        theirs = self.stated.against(self.registration, self.identities.pointed[:, :1])[:, 0]
        # Counted twice, since a trait that rules out the patient named also makes the name likelier another's.
        return _POINTING[self.identities.how] + self._conflict(self.outcomes) - 2 * self._conflict(theirs)

    def _conflict(self, outcomes: NDArray[np.int8]) -> Scores:
        return (outcomes == CONFLICTS) @ self._conflict_weights

    def distrusted_traits(self) -> list[str]:
        """Those that count for little, as they conflict with the table in so many notes."""
        return [trait for trait, rate in zip(TRAITS, self._rates_if_right, strict=True) if rate > 0.1]

    @property
    def _conflict_weights(self) -> Scores:
        return np.maximum(np.log(_IF_WRONG / self._rates_if_right), 0)

    @cached_property
    def _rates_if_right(self) -> Scores:
        """A trait counts for less if it conflicts too often for misfiling to explain, as with shifted dates."""
        judged, conflicts = np.sum(self.outcomes != 0, axis=0), np.sum(self.outcomes == CONFLICTS, axis=0)
        return np.maximum((conflicts - 0.03 * judged * _IF_WRONG - 5) / np.maximum(judged, 1), _IF_RIGHT)

    def _usual_names(self, note_table: NoteTable, earlier: pd.DataFrame | None) -> NDArray[np.bool_]:
        """A name in many charts is a clinician's, and one in many notes of a chart belongs there."""
        named = self.named_patients().dropna()
        others = (
            []
            if earlier is None
            else [earlier["named_patient_id"].dropna().drop(self.notes, errors="ignore")]
        )
        table = pd.concat([named, *others]).to_frame("named")
        table["chart"] = note_table.owner[table.index]
        charts = table.groupby("named")["chart"].transform("nunique").reindex(self.notes).to_numpy()
        notes = table.groupby(["named", "chart"])["chart"].transform("size").reindex(self.notes).to_numpy()
        how = self.identities.how
        is_widespread = charts >= np.where(how >= BY_PART_OF_NAME, _USUAL_CHARTS_AS_SUBJECT, _USUAL_CHARTS)
        return (is_widespread & (how != BY_RECORD)) | ((notes >= _USUAL_NOTES) & (how < BY_NAME))


def _read(shared: tuple[Corpus, Registration], shard: tuple[Block, Indices]) -> tuple[Stated, Identities]:
    (corpus, registration), (block, own) = shared, shard
    stated = Stated.read(texts := block.texts(corpus), block.rows["day"].to_numpy())
    return stated, Identities.read(texts, stated, registration, own)
