"""Explain a prediction: the sentences whose removal moves it most. It works for any method."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from longnote.encoders.inputs.sentences import split_sentences
from longnote.schema import Scores
from longnote.tasks.outcome.kinds import OutcomeKind

# From variants, each its example's number and its notes' texts, to their outputs.
Scorer = Callable[[list[tuple[int, list[str]]]], Scores]

_FIRST_RUNS, _LATER_RUNS = 64, 5
_CHARACTERS_AT_ONCE = 100_000


@dataclass
class Chart:
    """One example's notes, and what is known so far of the effect of removing runs of its sentences."""

    example: int
    note_ids: Sequence[str]
    texts: Sequence[str]
    language: str
    effects: dict[range, float] = field(default_factory=dict)

    @cached_property
    def notes(self) -> list[list[str]]:
        return [split_sentences(text, self.language) for text in self.texts]

    @cached_property
    def sentences(self) -> list[str]:
        """Without repeats: a sentence that is copied forward goes from every note at once."""
        return list(dict.fromkeys(sentence for note in self.notes for sentence in note))

    def without(self, run: range) -> list[str]:
        gone = set(self.sentences[run.start : run.stop])
        texts = ("\n\n".join(each for each in note if each not in gone) for note in self.notes)
        return list(filter(None, texts)) or ["."]

    def strongest(self, count: int) -> list[range]:
        """The runs that raise the prediction most, and then those that lower it most."""
        rising = sorted(self.effects, key=self.effects.__getitem__)
        raising = [run for run in rising[::-1][:count] if self.effects[run] > 0]
        return raising + [run for run in rising[:count] if self.effects[run] < 0]

    def next_runs(self, count: int) -> list[range]:
        """Cut up the strongest runs, so that a long chart is not scored once for each of its sentences."""
        long = [run for run in self.strongest(2 * count) if len(run) > 1]
        for run in long:
            del self.effects[run]
        self.effects = {run: effect for run, effect in self.effects.items() if len(run) == 1}
        return [piece for run in long for piece in _cut(run, _LATER_RUNS)]

    def rows(self, count: int) -> Iterator[tuple[int, str, str, float]]:
        for run in self.strongest(count):
            sentence = self.sentences[run.start]
            first = next(place for place, note in enumerate(self.notes) if sentence in note)
            yield self.example, self.note_ids[first], sentence, self.effects[run]


def telling_sentences(
    charts: Iterable[Chart], score: Scorer, kind: OutcomeKind, count: int
) -> Iterator[list[tuple[int, str, str, float]]]:
    """In batches, rows of an example, a note, a sentence and its effect: up to `count` each way for an example."""
    for batch in _batches(charts):
        wholes = score([(chart.example, chart.without(range(0))) for chart in batch])
        work = [
            (i, run)
            for i, chart in enumerate(batch)
            for run in _cut(range(len(chart.sentences)), _FIRST_RUNS)
        ]
        while work:
            outputs = score([(batch[i].example, batch[i].without(run)) for i, run in work])
            for (i, run), output in zip(work, outputs, strict=True):
                whole, less = kind.tendency(np.stack([wholes[i], output]), wholes[i])
                batch[i].effects[run] = float(whole - less)
            work = [(i, run) for i, chart in enumerate(batch) for run in chart.next_runs(count)]
        yield [row for chart in batch for row in chart.rows(count)]


def _cut(run: range, count: int) -> list[range]:
    return [range(part[0], part[-1] + 1) for part in np.array_split(run, count) if len(part)]


def _batches(charts: Iterable[Chart]) -> Iterator[list[Chart]]:
    batch, size = [], 0
    for chart in charts:
        batch.append(chart)
        if (size := size + sum(map(len, chart.texts))) > _CHARACTERS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
