import numpy as np
import pandas as pd
import pytest

from longnote import InputError
from longnote.corpus.settings import SourceSettings
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.matcher.decisions import DECISIONS, add_decisions, read_decisions
from longnote.matcher.evidence.features import FEATURES
from longnote.tasks.audit.estimates import Estimator
from longnote.tasks.audit.explanation import _against_chart
from longnote.tasks.audit.reading import Reading

FILED = pd.DataFrame({"note_id": ["007", "-5", "x"], "patient_id": ["a", "b", "c"]})


@pytest.fixture
def decide(tmp_path):
    def read(text, earlier=None):
        earlier = DECISIONS.empty_table().to_pandas() if earlier is None else earlier
        (tmp_path / "decisions.csv").write_text(text)
        with open_database(Location.parse(tmp_path / "scratch")) as database:
            given = read_decisions(database, str(tmp_path / "decisions.csv"), SourceSettings())
        return add_decisions(earlier, given, FILED)

    return read


def test_decisions_are_read_as_a_spreadsheet_saves_them(decide):
    found = decide("\ufeffNote ID;Decision\r\n7; Dismiss \r\n'-5;CONFIRMED\r\nx;\r\n")
    assert found.iloc[:, :3].to_numpy().tolist() == [["007", "a", "dismissed"], ["-5", "b", "confirmed"]]


def test_a_decision_that_fits_no_note_is_refused_unless_its_note_has_moved(decide):
    with pytest.raises(InputError, match=r"1 decisions match no note .* such as 8"):
        decide("note_id,decision\nx,dismissed\n8,dismissed\n")
    assert decide("note_id,patient_id,decision\nx,a,confirmed\n").empty


def test_a_decision_stands_until_it_is_reopened(decide):
    first = decide("note_id,decision\n007,dismissed\nx,dismissed\n")
    assert decide("", first)["note_id"].tolist() == ["007", "x"]
    assert decide("note_id,decision\n007,open\nx,\n", first)["note_id"].tolist() == ["x"]


def test_a_decision_keeps_who_when_and_why_until_it_changes(decide):
    header = "note_id,decision,Reviewer,comment,right_patient_id,decided_at\n"
    first = decide(header + "007,confirmed,ab,'- wrong ward,b,2024-05-01 09:30\n")
    said = ["confirmed", "b", "- wrong ward", "ab", pd.Timestamp("2024-05-01 09:30")]
    assert first.iloc[0, 2:].tolist() == said
    assert decide("note_id,decision\n007,confirmed\n", first).iloc[0, 2:].tolist() == said
    changed = decide(header + "007,dismissed,,,,2024-05-01 09:30\n", first).iloc[0]
    assert changed[["right_patient_id", "comment", "reviewer"]].isna().all()
    assert abs(changed["decided_at"] - pd.Timestamp.now("UTC").tz_localize(None)) < pd.Timedelta(hours=1)
    assert decide(header + "x,,,ask the ward,,\n").iloc[0][["decision", "comment"]].tolist() == [
        "open",
        "ask the ward",
    ]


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
    swaps = {"random": np.column_stack([swaps, np.zeros(5000)])}
    estimate = Estimator(log_ratio[order], swaps, 0.01, 0).at(budget)
    assert {name: estimate[name] for name in measured} == pytest.approx(measured, abs=0.04)


def test_recall_is_the_lower_of_the_two_and_counts_only_swaps_that_would_be_searched_for():
    swaps = {"random": np.array([[9, 0], [9, 0], [9, 0], [9, 0.5]]), "similar": np.array([[9, 0], [1, 0]])}
    estimator = Estimator(np.array([8.0, 7, 0.5, -3]), swaps, 0.01, cut=4, share_searched=0.1)
    assert [estimator.at(2)[name] for name in ("recall", "recall_random", "recall_similar")] == [
        0.5,
        0.75,
        0.5,
    ]
    assert estimator.at(3)["recall_similar"] == 1
    assert estimator.at_usual_budgets(listed=2) == [estimator.at(2)]


@pytest.mark.parametrize(("trait", "implied"), [("age", "31-year-old at that time"), ("sex", "male")])
def test_an_age_that_is_worked_out_from_other_notes_is_not_given_as_a_quote(trait, implied):
    features = -1.0 * (np.array(FEATURES) == trait)
    [sentence] = _against_chart(features, Reading(-1, 59, 31, [0, 0], []))
    assert sentence == f"Says 59-year-old female; the chart's other notes imply {implied}."
