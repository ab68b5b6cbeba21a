import random
import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from longnote.io.storage import Location
from longnote.schema import vector_column
from longnote.tasks.identify.features import PairVectors
from longnote.tasks.identify.networks.fitting import fit_hierarchy
from longnote.tasks.identify.networks.hierarchy import Hierarchy
from longnote.tasks.identify.pairs import Pairs
from longnote.tasks.identify.settings import HierarchySettings, PairSettings
from longnote.tasks.identify.sources import FromTfidf
from longnote.tasks.identify.trial import System, Trial, ranks_first, run_trial
from longnote.training.loop import Hooks
from longnote.training.sequences import StoredSegments
from tests.support.reference import pool
from tests.support.studies import cohort_of, themed_notes

CLASSIFIERS = ["lr", "rf", "dt", "svm", "xgboost", "cosine"]


def pairs_of(rows, folder, **options):
    return Pairs.draw(cohort_of(rows, folder)[0], PairSettings(**options), seed=0)


def scored(pairs, classifier, **options):
    trial = Trial(System("tfidf", "none", "avg"), "interaction", classifier, 0, **options)
    return run_trial(trial, pairs, FromTfidf("avg").vectors(pairs), rank=False)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return pairs_of(themed_notes(90), tmp_path_factory.mktemp("pairs"), draws=2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("pooling", ["avg", "max", "mean_max"])
def test_features_are_as_defined(pairs, pooling, form):
    notes = np.random.default_rng(0).random((len(pairs.cohort.note_ids), 3), np.float32)
    vectors, offered, asked = PairVectors.pooled(form(notes), pairs, pooling), 7, 20
    history, note = pool(notes[pairs.history(offered)], pooling), notes[pairs.target[asked]]
    alike = pool([note], pooling)
    for kind, parts in {
        "concat": [history, note],
        "interaction": [abs(history - alike), history * alike],
    }.items():
        found = sparse.csr_array(vectors.features(kind, [offered], [asked])).toarray()[0]
        np.testing.assert_allclose(found, np.concatenate(parts), atol=1e-6)
    cosine = history @ alike / np.linalg.norm(history) / np.linalg.norm(alike)
    assert vectors.cosine([offered], [asked]) == pytest.approx([cosine], abs=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_svm_on_concatenated_vectors_scores_and_ranks_as_scikit_learns(pairs, form):
    notes = np.random.default_rng(0).random((len(pairs.cohort.note_ids), 5), np.float32)
    dense, trial = (
        PairVectors.pooled(notes, pairs, "mean_max"),
        Trial(System("e", "m", "mean_max"), "concat", "svm", 0),
    )
    *training, labels = pairs.labelled(*dense.fit_on)
    reference = SVC().fit(dense.features("concat", *training), labels)

    def score(*pair):
        return reference.decision_function(dense.features("concat", *pair))

    found = run_trial(trial, pairs, PairVectors.pooled(form(notes), pairs, "mean_max"), rank=True)
    tested = found[found["split"] == "test"]
    np.testing.assert_allclose(tested["score"], score(*pairs.labelled("test")[:2]), atol=5e-3)
    assert tested["ranked_first"].dropna().tolist() == ranks_first(score, pairs, dense).tolist()


@pytest.mark.parametrize("levels", [5, 1000])
def test_ranking_with_early_exits_equals_scoring_every_pair(pairs, levels):
    examples, count = pairs.examples("test"), len(pairs.target)
    table = np.random.default_rng(0).integers(levels, size=(count, count)) + levels // 2 * np.eye(count)
    charts = {pairs.patient[example]: example for example in examples[::-1]}
    expected = [
        all(
            table[own, own] > table[chart, own]
            for patient, chart in charts.items()
            if patient != pairs.patient[own]
        )
        for own in examples
    ]
    found = ranks_first(
        lambda histories, targets: table[histories, targets], pairs, FromTfidf("avg").vectors(pairs)
    )
    assert found.tolist() == expected
    assert 0 < sum(expected) < len(expected)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_nothing_is_fitted_on_test_patients(pairs, tmp_path, classifier):
    """Whatever their notes say, every other pair keeps its score and its decision."""
    tested = {pairs.cohort.patient_ids[patient] for patient in pairs.splits["test"]}
    rows = [
        row | {"text": f"ba be new{i}"} if row["patient_id"] in tested else row
        for i, row in enumerate(themed_notes(90))
    ]
    before, after = scored(pairs, classifier), scored(pairs_of(rows, tmp_path, draws=2), classifier)
    is_test = before["split"] == "test"
    pd.testing.assert_frame_equal(after[~is_test], before[~is_test])
    assert not after[is_test]["score"].equals(before[is_test]["score"])


def test_xgboost_learns_from_a_concatenation_as_in_the_paper(tmp_path):
    pairs, rng = pairs_of(themed_notes(600), tmp_path), np.random.default_rng(0)
    notes = rng.normal(size=(600, 3)).repeat(np.diff(pairs.cohort.starts), axis=0)
    vectors = PairVectors.pooled(notes + rng.normal(0, 0.1, notes.shape), pairs, "avg")
    tested = run_trial(
        Trial(System("any", "none", "avg"), "concat", "xgboost", 0), pairs, vectors, rank=False
    )
    assert roc_auc_score(tested["label"], tested["score"]) > 0.85


def test_a_search_never_scores_a_test_pair(pairs):
    assert set(scored(pairs, "lr", is_search=True)["split"]) == {"validation"}


@pytest.mark.parametrize(
    ("rules", "options"),
    [({}, {}), ({}, {"negatives": "look_alike", "draws": 3}), ({"remove_copied": True}, {})],
    ids=["as published", "look-alikes", "copies removed"],
)
def test_shuffled_patient_ids_give_chance(tmp_path, rules, options):
    rng, rows = random.Random(0), themed_notes(800)
    rows = [
        row | {"text": "\n\n".join([row["text"], *(f"stock{rng.randrange(30)}" for _ in range(6))])}
        for row in rows
    ]
    owners = rng.sample([row["patient_id"] for row in rows], len(rows))
    mixed = [row | {"patient_id": owner} for row, owner in zip(rows, owners, strict=True)]
    for name, notes, low, high in [("true", rows, 0.65, 1), ("mixed", mixed, 0.44, 0.56)]:
        pairs = Pairs.draw(
            cohort_of(notes, tmp_path / name, **rules)[0], PairSettings(test_share=0.5, **options), 0
        )
        for classifier in ("lr", "cosine"):
            tested = scored(pairs, classifier).query("split == 'test'")
            assert low < roc_auc_score(tested["label"], tested["score"]) <= high


def test_a_hierarchy_learns_from_its_own_split_alone(pairs):
    """Whatever the other patients' notes hold, training goes the same way, and its own get no vectors."""
    count, settings = len(pairs.cohort.note_ids), HierarchySettings(epochs=2, han_width=4)
    vectors = np.random.default_rng(0).random((2, count, 6), np.float32)
    own = np.concatenate([pairs.cohort.chart(patient) for patient in pairs.splits["train_encoder"]])
    vectors[1, own] = vectors[0, own]
    curves = []
    for notes in vectors:
        table = pa.table({"v": pa.LargeListArray.from_arrays(np.arange(count + 1), vector_column(notes))})
        torch.manual_seed(0)
        model = Hierarchy(
            "han",
            "avg",
            StoredSegments([table], ["v"], 1, Location.parse(tempfile.gettempdir())),
            6,
            settings,
        )
        encoded, curve = fit_hierarchy(model, pairs, settings, Hooks())
        curves.append(curve)
    assert curves[0] == curves[1]
    assert (
        np.flatnonzero(np.isnan(encoded).any(axis=(1, 2))).tolist()
        == pairs.examples("train_encoder").tolist()
    )
