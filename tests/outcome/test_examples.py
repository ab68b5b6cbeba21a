"""Labels, the notes that each example may use, and the splits."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import longnote
from longnote.corpus.examples.table import read_examples
from longnote.corpus.labels import read_splits
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import SourceSettings
from longnote.corpus.splits import Holdout
from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.tasks.outcome.examples.selection import Examples, select_examples
from longnote.tasks.outcome.kinds import Binary, Multiclass, Numeric, Outcome, Survival
from longnote.tasks.outcome.labels.columns import groups_of
from longnote.tasks.outcome.labels.settings import LabelSettings
from longnote.tasks.outcome.labels.table import Labels
from longnote.tasks.outcome.meds import fits_meds
from longnote.tasks.outcome.splits import EVERYONE, draw_folds, draw_split
from longnote.tasks.pretrain.charts import PretrainingCharts
from tests.support.files import write_csv

Y = Outcome("y", Binary())
FOLLOW_UP = {"event_column": "dead", "time_column": "days"}
CLEAN = "patient_id,prediction_time,died\n007,2020-01-02 03:00,1\n7,2020-01-02 03:00,0\n8,2020-01-13 00:00,\n"
SAVED_AS = {
    "semicolons, BOM and CRLF": ("\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "header case and blanks": (
        CLEAN.replace("patient_id,prediction_time,", " Subject ID ,PREDICTION_TIME, "),
        {},
    ),
    "a title and empty rows": ("Labels, March\n\n" + CLEAN.replace("\n7", "\n,,\n\n7"), {}),
    "yes and no": (CLEAN.replace(",1\n", ", Yes\n").replace(",0\n", ",NO\n").replace(",\n", ",NA\n"), {}),
    "floats": (CLEAN.replace(",1\n", ",1.0\n").replace(",0\n", ",0.0\n"), {}),
    "a time zone": (CLEAN.replace(" 03:00", "T04:00:00+01:00"), {"time_zone": "UTC"}),
    "day first": (
        CLEAN.replace("2020-01-02", "02/01/2020").replace("2020-01-13", "13/01/2020"),
        {"date_format": "%d/%m/%Y %H:%M"},
    ),
    "another order, and a repeat": ("\n".join(np.array(CLEAN.split("\n"))[[0, 3, 2, 1, 2]]), {}),
    "pandas's index": (
        ",patient_id,prediction_time,died\n"
        + "".join(f"{i},{row}\n" for i, row in enumerate(CLEAN.splitlines()[1:])),
        {},
    ),
}
REFUSED = {
    "patient_id,y\n1,0\n2,1\n3,2\n": "'y' is not binary: 1 rows hold values such as 2",
    "patient_id,y\n1,0.3\n2,0.7\n": "no binary column among: y",
    "patient_id\n1\n": "no binary column",
    "patient_id,y\n1,0\n1,1\n": "'y' conflicts: 1 patients, such as 1",
    "patient_id,y\n1,0\n,1\n": "row 2, the value of 'patient_id' is missing",
    "id,y\n1,0\n": "no column 'patient_id'",
    "patient_id,prediction_time,y\n1,NA,0\n": "prediction_time is empty",
    "patient_id,hadm_id,y\n1,a,0\n2,,1\n": "1 rows have no encounter_id",
    "patient_id,y\n": "has no rows",
    "patient_id,prediction_time,y\n1,01/02/2020,0\n": "--date-format",
    "patient_id,prediction_time,y\n1,2020-01-01,0\n2,,1\n": "1 rows have no prediction_time",
}


def labels_of(table, **settings):
    return Labels.of(table, LabelSettings.load(**settings))


@pytest.fixture
def read(tmp_path):
    def run(content, reader=read_examples, **options):
        path = content if not isinstance(content, str) else tmp_path / "table.csv"
        if isinstance(content, str):
            path.write_bytes(content.encode())
        with open_database(Location.parse(tmp_path / "scratch")) as database:
            return reader(database, str(path), SourceSettings.load(notes="unused", **options))

    return run


@pytest.fixture
def select(tmp_path, read):
    def run(notes, labels, categories=()):
        longnote.ingest(write_csv(tmp_path / "notes.csv", notes), out=tmp_path)
        root, table = Location.parse(tmp_path), labels_of(read(labels)).table
        with open_database(root / "scratch") as database:
            return select_examples(database, Corpus(root / "corpus"), table, categories, root / "examples")

    return run


def note(text, patient="1", encounter="a", charted="2020-01-01 08:00", stored="", **others):
    times = {
        "charttime": charted,
        "storetime": stored,
        "chartdate": "",
        "is_error": "",
        "category": "Nursing",
    }
    return {"patient_id": patient, "encounter_id": encounter, **times, **others, "text": text}


@pytest.mark.parametrize("name", SAVED_AS)
def test_labels_as_people_save_them(read, name):
    content, options = SAVED_AS[name]
    labels = labels_of(read(content, **options))
    assert (list(labels.kinds), labels.subgroups) == (["died"], [])
    assert labels.table["patient_id"].tolist() == ["007", "7", "8"]
    assert labels.table["prediction_time"].tolist() == [datetime(2020, 1, 2, 3)] * 2 + [datetime(2020, 1, 13)]
    np.testing.assert_array_equal(labels.table["died"], [1, 0, np.nan])


@pytest.mark.parametrize("content", REFUSED, ids=REFUSED.values())
def test_bad_labels_are_named(read, content):
    with pytest.raises(InputError, match=REFUSED[content]):
        labels_of(read(content))


def column_of(values):
    return "patient_id,y\n" + "".join(f'{i},"{value}"\n' for i, value in enumerate(values))


@pytest.mark.parametrize(
    ("values", "asked", "kind", "expected"),
    [
        (
            ["Lung", "breast", "LUNG", "", "Skin"],
            "auto",
            Multiclass(["breast", "LUNG", "Skin"]),
            [1, 0, 1, None, 2],
        ),
        (
            ["C\u00f4lon", "Co\u0302lon", "a", "b"],
            "auto",
            Multiclass(["a", "b", "Co\u0302lon"]),
            [2, 2, 0, 1],
        ),
        (["10", "2", "2.0", "3"], "auto", Multiclass(["2", "3", "10"]), [2, 0, 0, 1]),
        (["0", "1", "2"], "multiclass", Multiclass(["0", "1", "2"]), [0, 1, 2]),
        (["0", "1", "2"], "numeric", Numeric(), [0, 1, 2]),
        ([f"{i},5" for i in range(13)], "auto", Numeric(), np.arange(13) + 0.5),
        ([*[0] * 20, *range(13)], "auto", Numeric(), [*[0] * 20, *range(13)]),
    ],
)
def test_the_kind_of_a_named_outcome(read, values, asked, kind, expected):
    labels = labels_of(read(column_of(values)), outcome="y", kind=asked)
    assert labels.kinds == {"y": kind}
    in_order = labels.table.sort_values("patient_id", key=pd.to_numeric)
    np.testing.assert_array_equal(in_order["y"], np.array(expected, float))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (column_of([*range(20), "high"]), {"outcome": "y"}, "not a number: 1 rows hold values such as high"),
        (column_of([*range(20), "1,200"]), {"outcome": "y"}, "not a number: 1 rows"),
        (column_of(f"c{i}" for i in range(101)), {"outcome": "y"}, "at most 100 classes"),
        (
            column_of(f"The patient felt much worse on day {i}. " * 2 for i in range(3)),
            {"outcome": "y"},
            "holds prose",
        ),
        (column_of([0, 1]), {"outcome": "y", "covariate": "Y"}, "'y' is part of an outcome"),
        (column_of([0, 1]), {"event_column": "y"}, "needs both --event-column and --time-column"),
        ("patient_id,dead,days\n1,2,5", FOLLOW_UP, "'dead' is not binary"),
        ("patient_id,dead,days\n1,1,2020-01-01", FOLLOW_UP, "need a prediction_time"),
        ("patient_id,dead,days\n1,1,soon", FOLLOW_UP, "not a number or a date"),
        ("patient_id,dead,days\n1,0,5\n2,0,6", FOLLOW_UP, "No row has both"),
        ("patient_id,dead,days\n1,1,5\n1,1,6", FOLLOW_UP, "'days' conflicts"),
        (
            "patient_id,y,age\n"
            + "".join(f"{i},{i % 2},{age}\n" for i, age in enumerate([*range(20), "old"])),
            {"covariate": "age"},
            "'age' is not a number.*--null",
        ),
    ],
)
def test_bad_labels_of_other_kinds_are_named(read, content, settings, message):
    with pytest.raises(InputError, match=message):
        labels_of(read(content), **settings)


@pytest.mark.parametrize(
    "times", [["10", "2.5", "-1", ""], ["2020-01-11", "2020-01-03 12:00", "2019-12-31", ""]]
)
def test_follow_up_counts_from_the_prediction_time(read, caplog, times):
    caplog.set_level("INFO", "longnote")
    rows = [f"{i},2020-01-01,{int(i != 1)},{time}" for i, time in enumerate(times)]
    labels = labels_of(read("\n".join(["patient_id,prediction_time,dead,days", *rows])), **FOLLOW_UP)
    assert labels.outcomes == [Outcome("dead", Survival([10]), "days", time_unit="days")]
    np.testing.assert_array_equal(
        labels.table[["dead", "days"]].T, [[1, 0, np.nan, np.nan], [10, 2.5, np.nan, np.nan]]
    )
    assert "1 examples are left out" in caplog.text


def test_meds_labels_in_shards_and_splits(read, tmp_path):
    (tmp_path / "labels").mkdir()
    for shard in range(2):
        row = {
            "subject_id": 2**60 + shard,
            "prediction_time": datetime(2020, 1, 1),
            "boolean_value": bool(shard),
        }
        pd.DataFrame([row | {"float_value": np.nan}]).to_parquet(tmp_path / f"labels/{shard}.parquet")
    labels = labels_of(read(tmp_path / "labels"))
    assert list(labels.kinds) == ["boolean_value"]
    assert labels.table.set_index("patient_id")["boolean_value"].to_dict() == {
        str(2**60): 0,
        str(2**60 + 1): 1,
    }
    pd.DataFrame({"subject_id": [1, 2, 3], "split": ["train", "tuning", "held_out"]}).to_parquet(
        tmp_path / "s.parquet"
    )
    assert read(tmp_path / "s.parquet", read_splits) == {"1": "train", "2": "validation", "3": "test"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [("1,test\n1,train", "two splits"), ("1,test\n2,other", "'other'"), ("1,train", "no test")],
)
def test_bad_splits_are_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read("patient_id,split\n" + rows, read_splits)


def test_outcomes_are_told_from_subgroups_and_prose_is_neither(read):
    rows = [
        f"{i},{i % 2},{i % 3 // 2},{20 + i},{'FM'[i % 2]},{i},The patient felt much worse {i % 2}"
        for i in range(16)
    ]
    table = read("\n".join(["patient_id,PMV,male,age,sex,stay_id,comment", *rows]))
    labels = labels_of(table)
    assert (list(labels.kinds), labels.subgroups) == (["PMV", "male"], ["age", "sex"])
    assert [*labels_of(table, subgroup="Male").kinds] == [*labels_of(table, outcome="pmv").kinds] == ["PMV"]
    ages = groups_of(pd.concat([table["age"], pd.Series([None])], ignore_index=True))
    assert ages.value_counts().to_dict() == {f"{age} to {age + 3}": 4 for age in (20, 24, 28, 32)} | {
        "(unknown)": 1
    }


def test_ids_and_dates_are_no_subgroups_unasked(read):
    rows = [
        f"{i},{i % 2},{114_000 + i},{i},2020-01-0{1 + i % 2},{['<65', '65+'][i % 2]},{['None', 'Daily'][i % 2]}"
        for i in range(20)
    ]
    labels = labels_of(read("\n".join(["patient_id,y,record,mrn,cutoff,band,smoking", *rows])))
    assert labels.subgroups == ["band", "smoking"]
    assert labels.unused == ["record", "mrn", "cutoff"]
    assert len(set(groups_of(pd.Series(range(20_200_101, 20_200_121)).astype(str)))) == 4


def test_the_column_named_for_the_notes_wins_over_a_usual_name(read):
    assert read("subject_id,mrn,y\n1,2,0", patient_id_column="MRN")["patient_id"].tolist() == ["2"]


@pytest.mark.parametrize(
    ("patient", "fits"), [("7", True), ("007", False), ("a", False), (str(2**63), False)]
)
def test_which_ids_meds_can_hold(patient, fits):
    assert (
        fits_meds(pd.DataFrame({"patient_id": [patient], "prediction_time": [datetime(2020, 1, 1)]})) == fits
    )


def test_a_models_category_that_the_notes_lack_is_named(select):
    with pytest.raises(InputError, match="category Physician, and these have Nursing"):
        select([note("text")], "patient_id,y\n1,1", ["Physician"])


def test_an_example_uses_its_encounters_notes_that_were_available_in_time_order(select):
    notes = [
        note("on the dot", charted="2020-01-02 11:00", stored="2020-01-02 12:00:00"),
        note("first"),
        note("saved a second late", stored="2020-01-02 12:00:01"),
        note("sometime that day", charted="", chartdate="2020-01-02"),
        note("undated", charted=""),
        note("an error", is_error="1"),
        note("another category", category="Radiology"),
        note("other stay", encounter="b", charted="2020-01-01 09:00"),
        note("too late", patient="2", charted="2021-01-01 08:00"),
        note("wrong stay", patient="3", encounter="c"),
    ]
    rows = ["1,a,2020-01-02 12:00,1", "1,a,2020-01-01 09:00,0", "1,,2020-01-01 09:00,0"]
    rows += [f"{patient},a,2020-01-02 12:00,1" for patient in (2, 3, 4)]
    examples, flow = select(
        notes, "\n".join(["patient_id,encounter_id,prediction_time,y", *rows]), ["nursing "]
    )
    assert list(examples.documents(False)) == ["first", "first\n\non the dot", "first\n\nother stay"]
    assert examples.rows["y"].tolist() == [0, 1, 0]
    assert [step["patients_removed"] for step in flow] == [0, 1, 1, 1]


def test_without_a_prediction_time_undated_notes_count(select):
    examples, _ = select([note("undated", charted=""), note("dated")], "patient_id,y\n1,1")
    assert list(examples.documents(False)) == ["dated\n\nundated"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("patient_id,y\n001,1", "by its patient_id. The rows have ids such as 001, and the notes have 1"),
        ("patient_id,hadm_id,y\n1,b,1", "by its encounter_id"),
        ("patient_id,prediction_time,y\n1,2030-01-01,1", "1 notes have no time"),
    ],
)
def test_labels_that_match_nothing_are_explained(select, labels, message):
    with pytest.raises(InputError, match=message):
        select([note("text", charted="")], labels)


def test_ids_that_only_partly_lost_their_zeros_are_refused(select):
    notes = [note("text", patient=patient) for patient in ("007", "107")]
    with pytest.raises(InputError, match="such as 7, and the notes have 007"):
        select(notes, "patient_id,y\n7,1\n107,0")


def test_the_test_set_is_fixed_and_no_patient_is_on_two_sides():
    patients = np.arange(6000) // 3
    rows = pd.DataFrame(
        {"patient_id": patients.astype(str), "y": patients % 7 == 0, "z": np.arange(6000) % 2}
    )
    splits = [
        draw_split(rows, Outcome(outcome, Binary()), Holdout(0.1), seed)
        for outcome in "yz"
        for seed in range(2)
    ]
    for split in splits:
        sides = [set(patients[split]) for split in (split.train, split.validation, split.test)]
        assert sum(map(len, sides)) == len(set.union(*sides)) == 2000
        assert len(sides[0]) / len(sides[1]) == pytest.approx(8, abs=0.1)
        assert split.test.tolist() == splits[0].test.tolist()
    assert len(splits[0].test) / 6000 == pytest.approx(0.1, abs=0.015)
    assert splits[0].validation.tolist() != splits[1].validation.tolist()
    assert draw_split(rows[:3000], Y, Holdout(0.1), 5).test.tolist() == [
        i for i in splits[0].test if i < 3000
    ]


def test_folds_test_each_example_once_and_keep_patients_whole():
    patients = np.arange(600) // 3
    rows = pd.DataFrame(
        {"patient_id": patients.astype(str), "y": np.where(patients < 190, patients < 15, np.nan)}
    )
    folds = draw_folds(rows, Y, 5, 0)
    everyone = folds.pop(EVERYONE)
    assert sorted(np.concatenate([split.test for split in folds.values()])) == list(everyone.development)
    assert len(everyone.development) == 570
    for split in folds.values():
        sides = [set(patients[side]) for side in (split.train, split.validation, split.test)]
        assert sum(map(len, sides)) == len(set.union(*sides)) == 190
        assert split.labels[split.test].sum() == 9
        assert set(pd.Series(split.inner_folds).groupby(patients).nunique()) == {1}
        assert set(split.inner_folds[split.test]) == {-1}
    assert draw_folds(rows, Y, 5, 1)[0].test.tolist() != folds[0].test.tolist()


def test_each_example_gets_its_own_notes_however_the_corpus_is_cut():
    rng = np.random.default_rng(0)
    members = [np.sort(rng.permutation(9)[: rng.integers(1, 9)]) + 9 * rng.integers(8) for _ in range(30)]
    for pieces in (1, 5, 72):
        found = dict(Examples(None, None, members, "").gather(np.array_split(np.arange(72), pieces)))
        assert [found[example].tolist() for example in range(30)] == [own.tolist() for own in members]


def test_listed_splits_are_followed_and_one_class_is_refused():
    rows = pd.DataFrame({"patient_id": list("abcdefg"), "y": [0, 1, 0, 1, 0, 1, np.nan]})
    listed = {"a": "test", "b": "test", "c": "validation", "d": "validation", "e": "train"}
    split = draw_split(rows, Y, Holdout(0.1, listed), 0)
    assert [split.test.tolist(), split.validation.tolist(), split.train.tolist()] == [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(InputError, match="the test split has 1 examples and no examples of its rarer class"):
        draw_split(rows, Y, Holdout(0.1, listed | {"b": "train"}), 0)


def test_no_admission_of_a_test_patient_is_pretrained_on(tmp_path):
    notes = [note(f"of {i}", patient=str(i), encounter=f"{i}{stay}") for i in range(50) for stay in "ab"]
    longnote.ingest(write_csv(tmp_path / "notes.csv", [*notes, note("wrong", is_error="1")]), out=tmp_path)
    charts = PretrainingCharts.select(Corpus(Location.parse(tmp_path / "corpus")), Holdout(0.3), clean=False)
    rows = pd.DataFrame({"patient_id": [str(i) for i in range(50)], "y": np.arange(50) % 2})
    others = set(rows["patient_id"].drop(draw_split(rows, Y, Holdout(0.3), 0).test))
    assert dict(charts.documents(0)) == {patient: f"of {patient}\n\nof {patient}" for patient in others}
    assert {text.split()[-1] for text in charts.tokenizer_sample()} == others - charts.held_out
