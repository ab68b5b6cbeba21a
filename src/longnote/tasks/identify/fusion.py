"""The matcher of `audit` as a system of the study: fitted on the training patients, and given one pair at a time."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_curve

from longnote.matcher.evidence.comparer import Comparer
from longnote.matcher.inputs.filing import FOLDS, FiledNotes
from longnote.matcher.inputs.note_table import fold_keys
from longnote.matcher.inputs.notes import Charts, Notes
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.note_scores import score_pairs
from longnote.matcher.settings import MatcherParameters
from longnote.schema import Indices, Scores
from longnote.tasks.identify.pairs import TRAINING, Pairs
from longnote.training.matrices import Matrix


def fit_fusion(pairs: Pairs, vectors: Matrix) -> tuple[Callable[[Indices, Indices], Scores], float]:
    """Fit the matcher on the training patients, and return a scorer of pairs and its threshold.

    Given TF-IDF's vectors it uses none, as it counts terms itself.
    """
    cohort = pairs.cohort
    notes = Notes.read(list(cohort.texts()), None if sparse.issparse(vectors) else vectors)
    keys = fold_keys(cohort.patient_ids)
    patients = pairs.patients(*TRAINING)
    charts = [cohort.chart(patient) for patient in patients]
    owner = np.arange(len(charts)).repeat([len(chart) for chart in charts])
    matcher = MatcherModel.fit(
        FiledNotes(notes[np.concatenate(charts)], owner, keys[patients]), MatcherParameters()
    )[0]

    histories = Charts.of_groups([pairs.history(example) for example in range(len(pairs.target))])
    comparer, folds = Comparer(matcher.prepared(notes), histories), keys[pairs.patient] % FOLDS

    def score(histories: Indices, targets: Indices) -> Scores:
        # Copies do not count here: one of the target in a history would give the answer away.
        return score_pairs(comparer, matcher.scorers, pairs.target[targets], folds[targets], histories)

    *training, labels = pairs.labelled(*TRAINING)
    false_rates, true_rates, thresholds = roc_curve(labels, score(*training), drop_intermediate=False)
    best = 1 + np.argmax((true_rates - false_rates)[1:])  # the first threshold is infinite
    return score, float(thresholds[best : best + 2].mean())
