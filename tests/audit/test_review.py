import numpy as np
import pandas as pd
import pytest

from longnote import InputError
from longnote.corpus.settings import SourceSettings
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.matcher.model import MatcherModel
from longnote.matcher.semantic import Basis
from longnote.tasks.audit.decisions import add_decisions, read_decisions
from longnote.tasks.audit.estimates import Estimator
from longnote.tasks.similar.duplicates import duplicate_charts
from longnote.tasks.similar.neighbours import PatientSpace
from tests.support.charts import SMALL, chart_rows, filing_of, judged, note_of

FILED = pd.DataFrame({"note_id": ["007", "-5", "x"], "patient_id": ["a", "b", "c"]})


@pytest.fixture
def decide(tmp_path):
    def read(text, earlier=None):
        (tmp_path / "decisions.csv").write_text(text)
        with open_database(Location.parse(tmp_path / "scratch")) as database:
            given = read_decisions(database, str(tmp_path / "decisions.csv"), SourceSettings())
        return add_decisions(earlier, given, FILED)

    return read


def test_decisions_are_read_as_a_spreadsheet_saves_them(decide, caplog):
    found = decide("\ufeffNote ID;Decision\r\n007; Dismiss \r\n'-5;CONFIRMED\r\nx;\r\n7;dismissed\r\n")
    assert found.to_numpy().tolist() == [["007", "a", "dismissed"], ["-5", "b", "confirmed"]]
    assert "1 decisions match no note" in caplog.text


def test_a_decision_stands_until_it_is_reopened(decide):
    first = decide("note_id,decision\n007,dismissed\nx,dismissed\n")
    assert decide("", first)["note_id"].tolist() == ["007", "x"]
    assert decide("note_id,decision\n007,open\nx,\n", first)["note_id"].tolist() == ["x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("note_id,verdict\n007,dismissed\n", "no column 'decision'"),
        ("note_id,decision\nx,\n007,SECRET words\n", "row 2, the decision is not dismissed"),
        ("note_id,decision\n,dismissed\n", "row 1, the note_id is missing"),
    ],
)
def test_an_unclear_decision_is_refused_without_being_quoted(decide, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        decide(text)
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize("budget", [200, 1000, 4000])
def test_the_estimates_are_those_measured_where_the_truth_is_known(budget):
    # Right filings are N(0, 1) and wrong ones N(3, 1), so the log likelihood ratio is 3x - 4.5.
    rng, is_moved = np.random.default_rng(0), np.arange(100_000) < 1000
    log_ratio, swaps = 3 * rng.normal(3.0 * is_moved) - 4.5, 3 * rng.normal(3, 1, 5000) - 4.5
    order = np.argsort(-log_ratio)
    found = is_moved[order[:budget]].sum()
    measured = {"budget": budget, "recall": found / 1000, "precision": found / budget}
    assert Estimator(log_ratio[order], swaps, 0.01).at(budget) == pytest.approx(measured, abs=0.04)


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
