"""Read each alert's note beside its chart and its suggested one, to find what is particular to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from longnote.corpus.parts import Corpus
from longnote.matcher.inputs.conflicts import Traits
from longnote.matcher.inputs.note_table import Block, NoteTable
from longnote.matcher.inputs.terms import KINDS, count_terms
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.matcher.vectors.lexical import DocumentFrequency
from longnote.schema import Floats, Indices
from longnote.sharding import ShardMap, row_batches
from longnote.text.words import words

_ALERTS_AT_ONCE = 512
# What a note must share with another to carry its text.
_RUN_OF_WORDS = 8
_RARE_PHRASES = 5
_RARE_SHARE = 0.01
_FEW_NOTES = 8


class AlertContext(NamedTuple):
    """What reading an alert's note beside its two charts adds to its scores."""

    stated: Traits
    implied: Traits  # by the chart's other notes, at the note's time
    rare_words: list[int]  # shared with the nearest note of the filed chart, and of the suggested one
    carriers: list[int]


@dataclass(frozen=True)
class RareTerms:
    """Tells rare terms of one kind from common ones."""

    kind: str
    frequencies: DocumentFrequency
    tokeniser: str  # with which they were counted

    @classmethod
    def of(cls, model: MatcherModel, kind: str) -> Self:
        return cls(kind, model.frequencies[kind], model.tokeniser)

    def rare_among(self, terms: list[str], share: float = _RARE_SHARE) -> list[str]:
        """Those of these words that few notes hold, the rarest first."""
        held = self.hashed(terms) @ self._documents if terms else np.empty(0)
        return [terms[i] for i in np.argsort(held, kind="stable") if held[i] <= self._most(share)]

    def hashed(self, texts: Sequence[str]) -> sparse.csr_array:
        return count_terms(texts, self.kind, self.tokeniser)

    def found_only_in(self, texts: Sequence[str], terms: Indices) -> Indices:
        """Those of these hashed terms that no other note of the corpus holds, as far as the counts can tell."""
        held_here = (self.hashed(texts)[:, terms] > 0).sum(axis=0)
        return terms[self._documents[terms] <= np.maximum(held_here, self._usual_count)]

    @cached_property
    def _usual_count(self) -> float:
        """The count of a term that no note holds. It has a floor, and other terms may have the same hash."""
        return float(np.median(self._documents[::64]))

    def _most(self, share: float) -> float:
        return max(share * self.frequencies.notes, _FEW_NOTES)

    @cached_property
    def _documents(self) -> Floats:
        return self.frequencies.by_column(KINDS[self.kind].columns)


def shared_words(text: str, other: str) -> list[str]:
    return sorted(set(words(text)) & set(words(other)))


def read_alerts(
    corpus: Corpus, note_table: NoteTable, model: MatcherModel, alerts: NoteScores, shard_map: ShardMap
) -> list[AlertContext]:
    work = []
    for rows in row_batches(len(alerts.notes), _ALERTS_AT_ONCE):
        notes = np.column_stack([alerts.notes[rows], alerts.nearest[rows, :2]])
        both = notes[:, [0, 2]]  # the note, and the nearest of the suggested chart if there is one
        charts = note_table.notes_of(note_table.owner[both[both >= 0]])
        work.append((note_table.block(np.append(notes, charts)), notes))
    shared = corpus, RareTerms.of(model, "words"), RareTerms.of(model, "phrases")
    return [facts for found in shard_map(_read, shared, work) for facts in found]


def _read(shared: tuple[Corpus, RareTerms, RareTerms], shard: tuple[Block, Indices]) -> list[AlertContext]:
    corpus, rare_words, rare_phrases = shared
    block, alerts = shard
    notes = block.rows.assign(text=block.texts(corpus))
    charts = notes.groupby("owner")
    found = []
    for note, *nearest in alerts:
        text, day, owner = notes.loc[note, ["text", "day", "owner"]]
        chart = charts.get_group(owner).drop(note)
        others = [notes["text"].get(other, "") for other in nearest]
        in_both = notes["owner"].isin([owner, notes["owner"].get(nearest[1])])
        context = AlertContext(
            stated=Traits.of_note(text),
            implied=Traits.of_chart(chart["text"], chart["day"].to_numpy(), day),
            rare_words=[len(rare_words.rare_among(shared_words(text, other))) for other in others],
            carriers=_carriers(text, day, chart, notes["text"][in_both].tolist(), rare_phrases),
        )
        found.append(context)
    return found


def _carriers(
    text: str, day: float, chart: pd.DataFrame, both_charts: list[str], phrases: RareTerms
) -> list[int]:
    """The chart's later notes that repeat a passage of this one. Without times, any note may be later.

    A passage that also stands outside the filed and the suggested chart is a template's.
    """
    is_earlier = chart["day"] < day
    own = _runs(text).difference(*map(_runs, chart["text"][is_earlier]))
    shared = {
        note: runs for note, other in chart["text"][~is_earlier].items() if (runs := own & _runs(other))
    }
    if not shared:
        return []
    particular = phrases.found_only_in(both_charts, phrases.hashed([text]).indices)

    def count_repeated(note: int) -> int:
        # Joining the runs makes phrases that the other note lacks.
        holds = (
            phrases.hashed([_joined(text, shared[note]), chart["text"][note]])[:, particular].toarray() > 0
        )
        return int(holds.all(axis=0).sum())

    return [note for note in shared if count_repeated(note) >= _RARE_PHRASES]


def _runs(text: str) -> set[tuple[str, ...]]:
    tokens = text.lower().split()
    return set(zip(*(tokens[start:] for start in range(_RUN_OF_WORDS)), strict=False))


def _joined(text: str, runs: set[tuple[str, ...]]) -> str:
    """The words of a text that lie in these runs."""
    tokens = text.split()
    lower = text.lower().split()
    starts = [start for start in range(len(lower)) if tuple(lower[start : start + _RUN_OF_WORDS]) in runs]
    return " ".join(
        tokens[i] for i in sorted({start + step for start in starts for step in range(_RUN_OF_WORDS)})
    )
