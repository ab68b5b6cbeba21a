"""A bounded sample of cleaned notes, for whatever is learned or measured in one process."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Self

import numpy as np

from longnote.schema import Indices
from longnote.tasks.adapt.cleaning import Cleaner

# They bound time and memory, whatever the size of the corpus.
_MOST_NOTES = 60_000
_MOST_CHARACTERS = 80_000_000
_NOTES_A_CHART = 5
_LONGEST_NOTE = 20_000


@dataclass(frozen=True)
class Sample:
    """Two or more texts of each of some patients, chart by chart."""

    texts: list[str]
    owners: Indices  # from 0

    @classmethod
    def draw(cls, charts: Iterable[tuple[str, list[str]]]) -> Self:
        """Clean a few notes from all along each of the first charts.

        A template stays where it first stands, so that a metric learns to overlook it.
        """
        drawn = list(_bounded(notes for _, notes in charts))
        return cls.of(map(Cleaner.fit(drawn, drops_templates=False), drawn))

    @classmethod
    def of(cls, charts: Iterable[Sequence[str]]) -> Self:
        """These texts as they are, but for the charts that have only one."""
        several = [chart for chart in charts if len(chart) > 1]
        owners = np.arange(len(several)).repeat([len(chart) for chart in several])
        return cls([text for chart in several for text in chart], owners)

    @property
    def patients(self) -> int:
        return len(np.unique(self.owners))

    def charts(self) -> Iterator[list[str]]:
        for _, notes in groupby(zip(self.owners, self.texts, strict=True), key=itemgetter(0)):
            yield [text for _, text in notes]


def along(chart: list[str], wanted: int = 0) -> list[str]:
    """A few notes from all along a chart, or as many as are `wanted` if that is more."""
    places = np.linspace(0, len(chart) - 1, min(len(chart), max(wanted, _NOTES_A_CHART)), dtype=int)
    return [chart[place][:_LONGEST_NOTE] for place in places]


def _bounded(charts: Iterable[list[str]]) -> Iterator[list[str]]:
    notes = 0
    characters = 0
    for chart in charts:
        texts = along(chart)
        yield texts
        notes += max(len(texts), 2)  # a lone note will be cut in two
        characters += sum(map(len, texts))
        if notes >= _MOST_NOTES or characters >= _MOST_CHARACTERS:
            return
