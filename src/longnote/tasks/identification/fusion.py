"""The matcher of `audit` as a system of the study: fitted on the training patients, and given one pair at a time."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_curve

from longnote.models.matcher.evidence import Comparer
from longnote.models.matcher.matcher import FOLDS, Filing, Matcher
from longnote.models.matcher.notes import Charts, Notes
from longnote.models.matcher.settings import Design
from longnote.models.matrices import Matrix
from longnote.schema import Indices, Scores
from longnote.tasks.identification.pairs import TRAINING, Pairs
from longnote.tasks.splits import stable_hash


def fit_fusion(pairs: Pairs, vectors: Matrix) -> tuple[Callable[[Indices, Indices], Scores], float]:
    """A scorer of pairs, and its threshold. Given TF-IDF's vectors it uses none, as it counts terms itself."""
    cohort = pairs.cohort
    notes = Notes.read(list(cohort.texts()), None if sparse.issparse(vectors) else vectors)
    keys = np.array([stable_hash("fold", name) for name in cohort.patient_ids])
    patients = pairs.patients(*TRAINING)
    charts = [cohort.chart(patient) for patient in patients]
    owner = np.arange(len(charts)).repeat([len(chart) for chart in charts])
    matcher = Matcher.fit(Filing(notes[np.concatenate(charts)], owner, keys[patients]), Design())[0]

    histories = Charts.of_groups([pairs.history(example) for example in range(len(pairs.target))])
    comparer, folds = Comparer(matcher.profiles(notes), histories), keys[pairs.patient] % FOLDS
    queries = comparer.queries(pairs.target, folds)

    def score(histories: Indices, targets: Indices) -> Scores:
        scores = np.empty(len(targets))
        for example in np.unique(targets):
            rows, fold = targets == example, folds[example]
            compared = comparer(pairs.target[example], fold, queries[example], histories[rows])
            scores[rows] = compared.features @ matcher.fusions[fold].ranking
        return scores

    *training, labels = pairs.labelled(*TRAINING)
    false_rates, true_rates, thresholds = roc_curve(labels, score(*training), drop_intermediate=False)
    best = 1 + np.argmax((true_rates - false_rates)[1:])  # the first threshold is infinite
    return score, float(thresholds[best : best + 2].mean())
