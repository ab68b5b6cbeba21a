"""Whose notes a model is adapted to, and on whose it is measured."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Self

from longnote.corpus.parts import Corpus
from longnote.corpus.splits import Holdout, shuffled
from longnote.errors import InputError
from longnote.training.provenance import hashed

_MOST_HELD_OUT_SHARE = 0.2
_FEWEST_HELD_OUT = 2
_FEWEST_PATIENTS = 10


@dataclass(frozen=True)
class Charts:
    """Some of a corpus's patients, with their notes. Notes entered in error are left out."""

    corpus: Corpus
    patients: frozenset[str]

    def in_bucket(self, bucket: int) -> Iterator[tuple[str, list[str]]]:
        """Each patient of a bucket, and the texts of their notes in time order."""
        with self.corpus.part(bucket).open_parquet() as file:
            batches = file.iter_batches(512, columns=["patient_id", "is_error", "text"])
            notes = (note for batch in batches for note in batch.to_pylist() if not note["is_error"])
            for patient, chart in groupby(notes, key=itemgetter("patient_id")):
                if patient in self.patients:
                    yield patient, [note["text"] for note in chart]

    def __iter__(self) -> Iterator[tuple[str, list[str]]]:
        """Bucket by bucket. A bucket is a random sample of the patients."""
        for bucket in self.corpus.buckets:
            yield from self.in_bucket(bucket)


@dataclass(frozen=True)
class Split:
    """The patients outside the outcome test set, divided so that measuring the model tells nothing of that set."""

    training: Charts
    held_out: Charts
    test_patients: int

    @classmethod
    def of(cls, corpus: Corpus, holdout: Holdout, most_held_out: int, seen_before: set[str]) -> Self:
        """Hold out patients who have several notes. Where those are few, any patient will do.

        Those whom the starting model has `seen_before`, by their hashed ids, are taken last.
        """
        notes: Counter[str] = Counter()
        for batch in corpus.scan(["patient_id", "is_error"]):
            notes.update(note["patient_id"] for note in batch.to_pylist() if not note["is_error"])
        if holdout.listed is not None and notes.keys().isdisjoint(holdout.listed):
            raise InputError(
                "No patient of --splits is in the notes. Ids must be written alike: 007 is not 7."
            )
        allowed = [patient for patient in notes if not holdout.is_test(patient)]
        several = [patient for patient in allowed if notes[patient] > 1]
        has_enough = len(several) >= min(most_held_out, len(allowed) / 2)
        candidates = several if has_enough else allowed
        count = min(max(int(len(candidates) * _MOST_HELD_OUT_SHARE), _FEWEST_HELD_OUT), most_held_out)
        if len(allowed) < _FEWEST_PATIENTS:
            raise InputError(
                f"Adapting needs {_FEWEST_PATIENTS} patients outside the test set, and there are {len(allowed)}. "
                "Add notes, or lower --test-share."
            )
        in_turn = [candidates[i] for i in shuffled(candidates, "adapt")]
        in_turn.sort(key=lambda patient: hashed([patient]) <= seen_before)
        held_out = frozenset(in_turn[:count])
        training = Charts(corpus, frozenset(allowed) - held_out)
        return cls(training, Charts(corpus, held_out), len(notes) - len(allowed))

    @property
    def both(self) -> Charts:
        return Charts(self.training.corpus, self.training.patients | self.held_out.patients)
