import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longnote.errors import InputError
from longnote.tasks.identify.pairs import Pairs, split_sizes
from longnote.tasks.identify.settings import PairSettings
from tests.support.studies import cohort_of, themed_notes

ROWS = themed_notes(50)
OWNER = {row["note_id"]: row["patient_id"] for row in ROWS}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return cohort_of(ROWS, tmp_path_factory.mktemp("cohort"))[0]


def table_of(cohort, seed=0, **options):
    pairs = Pairs.draw(cohort, PairSettings(**options), seed)
    return pd.concat([pairs.table(split) for split in pairs.splits], ignore_index=True)


@settings(max_examples=20)
@given(seed=st.integers(0, 99), draws=st.integers(1, 6), negatives=st.sampled_from(["random", "look_alike"]))
def test_no_patient_is_on_two_sides_and_no_target_is_in_a_history_it_meets(cohort, seed, draws, negatives):
    pairs = Pairs.draw(cohort, PairSettings(draws=draws, negatives=negatives), seed)
    table = table_of(cohort, seed, draws=draws, negatives=negatives)
    sides = table.melt("split", ["patient_id", "true_patient_id"]).groupby("value")["split"].nunique()
    assert (len(sides), sides.max()) == (50, 1)
    assert table["label"].tolist() == (table["note_id"].map(OWNER) == table["patient_id"]).tolist()
    assert set(table.groupby("note_id")["label"].agg(tuple)) == {(1, 0)}
    assert table.groupby("true_patient_id")["note_id"].nunique().tolist() == [
        min(draws, 2 + p % 4) for p in range(50)
    ]
    for history, target, _ in zip(*pairs.labelled(*pairs.splits), strict=True):
        assert pairs.target[target] not in pairs.history(history)
        assert len(pairs.history(history)) == len(cohort.chart(pairs.patient[history])) - 1


def test_the_split_is_80_to_20_and_each_seed_draws_its_own(cohort):
    tested = [set(table_of(cohort, seed).query("split == 'test'")["patient_id"]) for seed in (0, 1)]
    assert [len(patients) for patients in tested] == [10, 10]
    assert tested[0] != tested[1]


def test_among_look_alikes_every_history_is_wrong_exactly_once(cohort):
    assert table_of(cohort, negatives="look_alike").query("label == 0")["patient_id"].is_unique


def test_pairs_do_not_depend_on_the_order_of_rows(cohort, tmp_path):
    pd.testing.assert_frame_equal(table_of(cohort_of(ROWS[::-1], tmp_path)[0]), table_of(cohort))


def test_the_latest_note_can_be_the_target(cohort):
    latest = pd.DataFrame(ROWS).sort_values("charttime").groupby("patient_id")["note_id"].last()
    assert set(table_of(cohort, target="latest")["note_id"]) == set(latest)


def test_the_latest_note_is_unknown_if_one_has_no_date(tmp_path):
    with pytest.raises(InputError, match="1 are not"):
        table_of(cohort_of([ROWS[0] | {"charttime": ""}, *ROWS[1:]], tmp_path)[0], target="latest")


def test_a_look_alike_is_the_most_similar_patient_of_the_split(tmp_path):
    rows = [
        row | {"text": f"ward{int(row['patient_id']) % 2}" + "." * i}
        for i, row in enumerate(themed_notes(80))
    ]
    wrong = table_of(cohort_of(rows, tmp_path)[0], negatives="look_alike").query("label == 0")
    assert (wrong["patient_id"].astype(int) % 2 == wrong["true_patient_id"].astype(int) % 2).all()


def test_ten_patients_are_enough_and_nine_are_not():
    assert sum(split_sizes(10, PairSettings()).values()) == 10
    with pytest.raises(InputError, match="Too few patients"):
        split_sizes(9, PairSettings())
