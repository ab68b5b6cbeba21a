import numpy as np
import pytest

from longnote.matcher.model import MatcherModel
from longnote.matcher.semantic import Basis, unit
from longnote.tasks.similar.duplicates import duplicate_charts
from longnote.tasks.similar.index import Index
from longnote.tasks.similar.neighbours import PatientSpace
from tests.support.charts import SMALL, chart_rows, filing_of, judged, note_of


def test_the_approximate_index_finds_most_of_the_true_neighbours():
    rng = np.random.default_rng(0)
    vectors = unit(rng.normal(size=(100, 16)).repeat(30, axis=0) + rng.normal(0, 0.5, (3000, 16))).astype(
        np.float32
    )
    index, truth = Index.of(vectors, "approximate"), np.argsort(-vectors[:200] @ vectors.T)[:, :10]
    assert not index.is_exact
    found = index.search(vectors[:200], 10)[1]
    assert np.mean([np.isin(a, b) for a, b in zip(truth, found, strict=True)]) > 0.95


def test_neighbours_are_the_nearest_others_in_order_even_beside_a_twin():
    rows = [*chart_rows(48, notes=1), {"note_id": "t", "patient_id": "twin", "text": note_of(0, 0)}]
    note_table, filing = filing_of(rows)
    basis = Basis.fit(filing.notes, 12)
    found = PatientSpace.of(filing, basis, "auto").around_patients(note_table, np.arange(49), 3).to_pandas()
    vectors = basis(filing.notes) / np.linalg.norm(basis(filing.notes), axis=1, keepdims=True)
    expected = -np.sort(-(vectors @ vectors.T - 9 * np.eye(49)))[:, :3]
    assert found["score"].to_numpy() == pytest.approx(expected.ravel(), abs=1e-5)
    assert found["rank"].tolist() == [1, 2, 3] * 49
    first = found[found["rank"] == 1].set_index("patient_id")["neighbour_id"]
    assert (first["000"], first["twin"]) == ("twin", "000")


def pairs_of(table):
    return {frozenset(pair) for pair in zip(table["patient_id"], table["other_patient_id"], strict=True)}


def test_a_split_chart_and_a_copied_one_are_one_person_and_boilerplate_is_not():
    rows = chart_rows(60)
    rows += [{"note_id": f"s{n}", "patient_id": "split", "text": note_of(7, n)} for n in (8, 9)]
    rows += [row | {"note_id": f"c{i}", "patient_id": "copied"} for i, row in enumerate(rows[:4])]
    rows += [{"note_id": f"b{i}", "patient_id": f"b{i}", "text": "See the scanned form."} for i in range(6)]
    note_table, matcher, scored = judged(rows)
    expected = {frozenset(["007", "split"]), frozenset(["000", "copied"])}
    assert pairs_of(duplicate_charts(note_table, scored, matcher)) == expected


def test_without_charts_to_learn_from_copies_alone_mark_one_person():
    rows = [
        *chart_rows(30, notes=1),
        {"note_id": "t", "patient_id": "twin", "text": note_of(4, 0) + " again"},
    ]
    note_table, matcher, scored = judged(rows, MatcherModel.indifferent(filing_of(rows)[1], SMALL))
    assert pairs_of(duplicate_charts(note_table, scored, matcher)) == {frozenset(["004", "twin"])}
