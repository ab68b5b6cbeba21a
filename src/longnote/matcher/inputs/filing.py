"""Notes with the charts that they are filed in, and how they are cut into folds, samples and shards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.inputs.notes import Charts, Notes
from longnote.schema import Indices
from longnote.sharding import row_batches

FOLDS = 4

_TRAINING_NOTES = 12_000
_TRAINING_NOTES_PER_CHART = 16
_NOTES_PER_SHARD = 2048


@dataclass(frozen=True)
class FiledNotes:
    """Notes, and the chart that each is filed in."""

    notes: Notes
    owner: Indices  # each note's chart
    keys: Indices  # a stable random number for each chart

    @property
    def folds(self) -> Indices:
        return self.keys % FOLDS

    def distinct(self) -> Indices:
        """Each chart's notes without repeats, in an order that depends on their text alone."""
        return np.unique(np.column_stack([self.owner, self.notes.text_key]), axis=0, return_index=True)[1]

    def sample(self, is_second: bool = False) -> Indices:
        """The notes to learn from: chart by chart, and charts of several notes first. See `sampled`."""
        distinct = self.distinct()
        charts = Charts(distinct, Charts.of_owners(self.owner[distinct]).starts)
        notes = charts.notes_of(np.argsort(self.keys, kind="stable"), _TRAINING_NOTES_PER_CHART)[0]
        return sampled(notes, np.diff(charts.starts)[self.owner[notes]] < 2, _TRAINING_NOTES, is_second)


def sampled(notes: Indices, is_alone: NDArray[np.bool_], size: int, is_second: bool) -> Indices:
    """A run of `notes`, whose charts are in a random order. Those that are alone in their chart come last.

    The first sample is for the basis, and the second for the scorer. They overlap only as much as by chance.
    Otherwise the scorer would learn that the right chart is the one that the basis has seen.
    """
    usable = max(int(np.sum(~is_alone)), size)
    start = size - size**2 // usable if is_second else 0
    return np.sort(notes[np.argsort(is_alone, kind="stable")[start : start + size]])


def shards(notes: Indices) -> list[Indices]:
    """Cut note numbers into shards of a bounded size."""
    return [notes[rows] for rows in row_batches(len(notes), _NOTES_PER_SHARD)]
