"""The splits and pairs of the paper's section 4.1. Every system gets the same ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.pairwise import cosine_similarity

from longnote.corpus.splits import shuffled, split_patients, stable_hash
from longnote.errors import InputError
from longnote.schema import Indices
from longnote.tasks.identify.cohort import Cohort
from longnote.tasks.identify.settings import PairSettings
from longnote.text.tfidf import tfidf_vectors
from longnote.training.matrices import Matrix, reduce_groups

# The training patients come in two halves. Only the first trains HAN and HTN, so that their classifiers
# can be fitted on vectors of patients they have not seen. Other classifiers are fitted on both.
TRAINING = ("train_encoder", "train_classifier")

# A wrong pair needs a second patient; an encoder needs two to learn from and two to stop on.
_FEWEST = {"test": 2, "validation": 2, "train_encoder": 4, "train_classifier": 2}


def split_sizes(patients: int, settings: PairSettings) -> dict[str, int]:
    """The number of patients in each split. A cohort too small to fill them is refused."""
    test = round(patients * settings.test_share)
    validation = (
        max(2, round((patients - test) * settings.validation_share)) if settings.validation_share else 0
    )
    encoder = max(_FEWEST["train_encoder"], round((patients - test - validation) * settings.encoder_share))
    sizes = {"test": test, "validation": validation, "train_encoder": encoder}
    sizes["train_classifier"] = patients - sum(sizes.values())
    if not validation:
        del sizes["validation"]
    if short := [name for name, size in sizes.items() if size < _FEWEST[name]]:
        raise InputError(
            f"Too few patients: of the {patients} in the cohort, the {short[0]} split would get "
            f"{max(sizes[short[0]], 0)}, so it would have no wrong pairs and only one class. The default shares "
            "need 10 patients with two notes each. Add patients, relax the cohort's rules, or change the shares."
        )
    return sizes


@dataclass(frozen=True)
class Pairs:
    """One seed's examples. Each is a target note, paired with its own history and with another patient's."""

    cohort: Cohort
    seed: int
    splits: dict[str, Indices]  # patients
    patient: Indices  # of each example
    target: Indices  # a note
    negative: Indices  # an example of another patient of the same split

    @classmethod
    def draw(cls, cohort: Cohort, settings: PairSettings, seed: int) -> Self:
        """Split the patients, and draw each one's target notes and negatives."""
        if settings.target == "latest" and cohort.undated_notes:
            raise InputError(
                f"--target latest needs every note dated, and {cohort.undated_notes} are not. "
                "Name the column with --charttime-column, or leave them out with --require-charttime."
            )
        splits = split_patients(cohort.patient_ids, split_sizes(len(cohort.patient_ids), settings), seed)
        targets = [_targets(cohort, patient, settings, seed) for patient in range(len(cohort.patient_ids))]
        counts = np.array([len(notes) for notes in targets])
        first = counts.cumsum() - counts
        patient = np.repeat(np.arange(len(counts)), counts)
        draw = np.arange(len(patient)) - first[patient]
        if settings.negatives == "look_alike":
            notes = tfidf_vectors(
                cohort.texts(np.concatenate([splits[name] for name in TRAINING])), cohort.texts()
            )
            held_out = ([own[number % len(own)] for own in targets] for number in range(counts.max()))
            by_draw = [_look_alikes(cohort, splits, notes, left_out) for left_out in held_out]
        else:
            by_draw = [_random_others(cohort, splits, seed, number) for number in range(counts.max())]
        other = np.array(by_draw)[draw, patient]
        return cls(
            cohort, seed, splits, patient, np.concatenate(targets), first[other] + draw % counts[other]
        )

    def patients(self, *splits: str) -> Indices:
        return np.concatenate([self.splits[name] for name in splits])

    def examples(self, *splits: str) -> Indices:
        """The numbers of the examples in these splits."""
        return np.flatnonzero(np.isin(self.patient, self.patients(*splits)))

    def history(self, example: int) -> Indices:
        """The notes of an example's chart, without its target note."""
        chart = self.cohort.chart(self.patient[example])
        return chart[chart != self.target[example]]

    def labelled(self, *splits: str) -> tuple[Indices, Indices, Indices]:
        """For each pair: the example whose history it takes, the one whose target it takes, and its label."""
        examples = self.examples(*splits)
        return (
            np.append(examples, self.negative[examples]),
            np.tile(examples, 2),
            np.repeat([1, 0], len(examples)),
        )

    def table(self, split: str) -> pd.DataFrame:
        """The split's pairs by id. `patient_id` is the chart offered, and `true_patient_id` the note's own."""
        histories, targets, labels = self.labelled(split)
        notes, patients = np.array(self.cohort.note_ids, object), np.array(self.cohort.patient_ids, object)
        return pd.DataFrame(
            {
                "seed": self.seed,
                "split": split,
                "note_id": notes[self.target[targets]],
                "true_patient_id": patients[self.patient[targets]],
                "patient_id": patients[self.patient[histories]],
                "held_out_note_id": notes[self.target[histories]],
                "label": labels,
            }
        )


def _targets(cohort: Cohort, patient: int, settings: PairSettings, seed: int) -> Indices:
    chart = cohort.chart(patient)
    if settings.target == "latest":
        return chart[-1:]
    return chart[shuffled([cohort.note_ids[note] for note in chart], "target", seed)[: settings.draws]]


def _random_others(cohort: Cohort, splits: dict[str, Indices], seed: int, draw: int) -> Indices:
    """Drawn freely, as in the paper.

    Were each history wrong exactly once, no first split of a concatenation would gain, and trees would not grow.
    """
    other = np.empty(len(cohort.patient_ids), np.int64)
    for patients in splits.values():
        steps = [
            1 + stable_hash("rival", seed, draw, cohort.patient_ids[p]) % (len(patients) - 1)
            for p in patients
        ]
        other[patients] = patients[(np.arange(len(patients)) + steps) % len(patients)]
    return other


def _look_alikes(cohort: Cohort, splits: dict[str, Indices], notes: Matrix, targets: list[int]) -> Indices:
    """The one-to-one match of histories that is most similar by TF-IDF.

    Plain nearest neighbours would make long charts the wrong one many times over, so that length gave
    the label away. Targets take no part, or the pairs would be built to fool TF-IDF.
    """
    other = np.empty(len(cohort.patient_ids), np.int64)
    for patients in splits.values():
        histories = [np.setdiff1d(cohort.chart(patient), targets[patient]) for patient in patients]
        similarity = cosine_similarity(reduce_groups(notes, histories, "mean"))
        np.fill_diagonal(similarity, -np.inf)
        other[patients] = patients[linear_sum_assignment(similarity, maximize=True)[1]]
    return other
