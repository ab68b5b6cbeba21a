"""Whose notes a language model is pretrained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from longnote.corpus.parts import Corpus
from longnote.corpus.splits import Holdout, shuffled
from longnote.errors import InputError
from longnote.training.documents import join_notes

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.03, 500
_TOKENIZER_CHARACTERS = 50_000_000


@dataclass(frozen=True)
class PretrainingCharts:
    """The patients to pretrain on, and those held out to measure perplexity.

    Perplexity is measured on patients of their own, so that watching it tells nothing of the test set.
    """

    corpus: Corpus
    training: frozenset[str]
    held_out: frozenset[str]
    test_patients: int
    clean: bool

    @classmethod
    def select(cls, corpus: Corpus, holdout: Holdout, clean: bool) -> Self:
        """Leave out the test set, and hold out a few of the other patients."""
        patients = corpus.patient_ids()
        if holdout.listed is not None and patients.isdisjoint(holdout.listed):
            raise InputError(
                "No patient of --splits is in the notes. Ids must be written alike: 007 is not 7."
            )
        kept = [patient for patient in patients if not holdout.is_test(patient)]
        if len(kept) < 2:
            raise InputError(
                f"Pretraining needs two patients outside the test set, and there are {len(kept)}. "
                "Add notes, or lower --test-share."
            )
        count = min(max(round(len(kept) * _HELD_OUT_SHARE), 1), _MOST_HELD_OUT)
        held_out = frozenset(kept[i] for i in shuffled(kept, "perplexity")[:count])
        return cls(corpus, frozenset(kept) - held_out, held_out, len(patients) - len(kept), clean)

    def documents(self, bucket: int) -> Iterator[tuple[str, str]]:
        """Each training or held-out patient, and their notes in time order as one text."""
        notes = self.corpus.part(bucket).read_table(["patient_id", "is_error", "text"])
        for patient, chart in groupby(notes.to_pylist(), key=lambda note: note["patient_id"]):
            if patient in self.training or patient in self.held_out:
                yield (
                    patient,
                    join_notes((note["text"] for note in chart if not note["is_error"]), self.clean),
                )

    def tokenizer_sample(self) -> Iterator[str]:
        """Training text, from whole buckets, which are random samples of patients."""
        characters = 0
        for bucket in self.corpus.buckets:
            for patient, text in self.documents(bucket):
                if patient in self.training:
                    characters += len(text)
                    yield text
            if characters >= _TOKENIZER_CHARACTERS:
                return
