"""What all of a user's tables share: their columns' names, their missing values, their ids and their times."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import longnote
from longnote.corpus.examples.table import read_examples, refuse_unused_dates
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import ExampleSettings
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.matcher.registration.table import read_patients
from longnote.tasks.audit.decisions.tables import read_decisions
from longnote.tasks.outcome.examples.selection import select_examples
from tests.support.files import write


@pytest.fixture
def csv(tmp_path):
    return lambda content, name="n.csv": write(tmp_path / "in", {name: content}) / name


@pytest.fixture
def database(tmp_path):
    with open_database(Location.parse(tmp_path)) as database:
        yield database


@pytest.fixture
def corpus(tmp_path):
    return Corpus(Location.parse(tmp_path / "out/corpus"))


@pytest.fixture
def examples(csv, database, corpus):
    def read(labels, **options):
        where = csv(labels, "labels.csv") if isinstance(labels, str) else labels
        settings = ExampleSettings.load(notes=where, **options)
        table = read_examples(database, settings.notes, settings, corpus if corpus.buckets else None)
        if corpus.buckets:
            refuse_unused_dates(table, table.columns[3:], corpus, settings)
        return table

    return read


def available(notes):
    return {note["text"]: note["available_time"] for note in notes.values()}


def test_a_word_for_nothing_is_missing_in_every_field_of_the_notes(csv, ingest, skipped):
    notes = ingest(
        csv(
            "note_id,patient_id,hadm_id,charttime,iserror,category,text\n"
            "1,Nat,NA,None,NULL,\\N,NA\n2,p,1,,,a,NULL\n3,NULL,1,,,a,b\n4,None,1,,,a,b\n5,?,1,,,a,b\n"
        ),
        null="?",
    )
    fields = ("patient_id", "encounter_id", "charttime", "is_error", "category", "text")
    assert [[note[name] for name in fields] for note in notes.values()] == [
        ["Nat", None, None, False, None, "NA"]
    ]
    assert skipped() == {"2": "no text"} | dict.fromkeys("345", "no patient id")


def test_the_other_tables_know_the_same_names_and_missing_words(csv, database, examples):
    labels = examples("PAT_ID,Visit ID,smoking\n7.0,9001.0,none\n8,9002,None\n9,9003,N/A\n")
    assert labels.drop(columns="prediction_time").fillna("?").values.tolist() == [
        ["7", "9001", "none"],
        ["8", "9002", "None"],
        ["9", "9003", "?"],
    ]
    settings = ExampleSettings()
    patients = read_patients(
        database, str(csv("MRN,Last Name,DOB\n7.0,NA,25/03/1950\n8,NULL,NA\n")), settings
    )
    assert patients[["patient_id", "mrn", "family"]].fillna("?").values.tolist() == [
        ["7", "7", "NA"],
        ["8", "8", "?"],
    ]
    assert patients["birth_date"].dropna().tolist() == [pd.Timestamp("1950-03-25")]
    decisions = read_decisions(
        database, str(csv("ROW_ID,SUBJECT_ID,Decision\n1.0,7,Dismiss\n2,7,NA\n")), settings
    )
    assert decisions[["note_id", "patient_id", "decision"]].values.tolist() == [["1", "7", "dismissed"]]


@pytest.mark.parametrize(
    "ids", [np.array([2**53, 2**53 + 1], float), np.float32([2**24, 1]), [f"{2**53}.0", "1"]]
)
def test_ids_too_large_for_a_float_are_refused(ingest, ids):
    with pytest.raises(longnote.InputError, match="has rounded"):
        ingest(pd.DataFrame({"patient_id": ids, "text": "a"}))


@pytest.mark.parametrize(
    ("dates", "second"),
    [
        ("03/25/2021|01/02/2021", datetime(2021, 1, 2, 23, 59, 59)),
        ("25.03.2021|01.02.2021 14:30", datetime(2021, 2, 1, 14, 30)),
        ("2021-03-25|2/2/2021 2:30 PM", datetime(2021, 2, 2, 14, 30)),
        ("44280|44280.6041666667", datetime(2021, 3, 25, 14, 30)),
        ("03/04/2021|01/02/2021", None),
        ("03/25/2021|25/03/2021", None),
        ("25/03/2021|unknown", None),
    ],
)
def test_a_column_of_dates_is_read_if_one_order_fits_and_else_refused(csv, ingest, dates, second):
    notes = csv("patient_id,signed_date,text\np,{},a\np,{},b\n".format(*dates.split("|")))
    if second:
        assert available(ingest(notes))["b"] == second
    else:
        with pytest.raises(longnote.InputError, match=r"'signed_date'.*(date_format=|null=)"):
            ingest(notes)


def test_one_file_settles_the_order_of_day_and_month_for_the_others(csv, ingest):
    csv("patient_id,date,text\np,01/02/2021,a\n", "1.csv")
    folder = csv("patient_id,date,text\np,13/02/2021,b\n", "2.csv").parent
    assert [time.month for time in available(ingest(folder)).values()] == [2, 2]


def test_a_date_and_its_hour_may_be_two_columns(csv, ingest):
    rows = "p,2021-03-25,14:30,2021-03-26 00:00:00,8:00 AM,a\np,2021-03-25,,,,b\n"
    notes = ingest(csv("patient_id,note_date,note_time,signed_date,signed_time,text\n" + rows))
    assert available(notes) == {"a": datetime(2021, 3, 26, 8), "b": datetime(2021, 3, 25, 23, 59, 59)}
    assert {note["charttime"] for note in notes.values()} == {
        datetime(2021, 3, 25, 14, 30),
        datetime(2021, 3, 25),
    }


@pytest.mark.parametrize(("other", "first"), [("00:00:00", (23, 59, 59)), ("09:00:00", (0, 0, 0))])
def test_a_column_whose_every_time_is_midnight_holds_dates(csv, ingest, other, first):
    rows = f"7,2021-03-25,2021-03-25 00:00:00,a\n7,2021-03-26,2021-03-26 {other},b\n"
    notes = ingest(csv("person_id,note_date,note_datetime,note_text\n" + rows))
    assert available(notes)["a"] == datetime(2021, 3, 25, *first)


def test_a_correction_replaces_its_note_unless_the_corpus_has_derived_ids(csv, ingest):
    first = csv("document_id,patient_id,text\nd,p,old\n")
    ingest(first)
    corrected = ingest(csv("document_id,patient_id,text\nd,p,new\n", "2.csv"), append=True)
    assert {key: note["text"] for key, note in corrected.items()} == {"d": "new"}
    derived = ingest(first, out="derived", note_id_column="none")
    assert "d" not in derived
    assert ingest(first, out="derived", append=True) == derived
    assert list(ingest(first, out="derived", replace=True)) == ["d"]


OFFSETS = "patient_id,charttime,text\np,2021-03-25T07:00+10:00,early\np,2021-03-25T17:00+10:00,late\n"
LOCAL = OFFSETS.replace("+10:00", "")


@pytest.mark.parametrize(
    ("notes", "zone_of_notes", "cut_off"),
    [
        (OFFSETS, None, "2021-03-25 08:00"),
        (LOCAL, None, "2021-03-24 22:00:00Z"),
        (LOCAL, "Australia/Brisbane", "2021-03-25 08:00"),
    ],
)
def test_a_later_note_passes_no_cut_off_on_another_clock(
    csv, ingest, examples, database, corpus, tmp_path, notes, zone_of_notes, cut_off
):
    ingest(csv(notes), time_zone=zone_of_notes)
    labels = f"patient_id,prediction_time\np,{cut_off}\n"
    with pytest.raises(longnote.InputError, match="--time-zone"):
        examples(labels)
    table = examples(labels, time_zone="Australia/Brisbane")
    chosen, _ = select_examples(database, corpus, table, (), Location.parse(tmp_path / "used"))
    assert list(chosen.documents(clean=False)) == ["early"]


def test_notes_on_two_clocks_need_a_zone(csv, ingest):
    summer = "patient_id,charttime,text\np,2021-07-01 12:00,summer\n"
    ingest(csv(OFFSETS))
    for notes, options in [(OFFSETS + summer.partition("\n")[2], {"out": "new"}), (summer, {"append": True})]:
        with pytest.raises(longnote.InputError, match="time_zone="):
            ingest(csv(notes), **options)
        times = available(ingest(csv(notes), time_zone="Europe/Paris", **options))
        assert (times["summer"], times["late"]) == (datetime(2021, 7, 1, 10), datetime(2021, 3, 25, 7))
    with pytest.raises(longnote.InputError, match="America/New_York"):
        ingest(csv(summer), time_zone="EST")


def test_a_bare_date_among_offsets_is_available_only_when_that_day_is_over_everywhere(csv, ingest):
    notes = csv(OFFSETS + "p,2021-03-25,day\n")
    last_midnight = datetime(2021, 3, 26, tzinfo=ZoneInfo("Etc/GMT+12")).astimezone(ZoneInfo("UTC"))
    assert available(ingest(notes))["day"] == last_midnight.replace(tzinfo=None) - timedelta(seconds=1)
    in_brisbane = ingest(notes, time_zone="Australia/Brisbane")
    assert available(in_brisbane)["day"] == datetime(2021, 3, 25, 13, 59, 59)


@pytest.mark.parametrize("name", ["index_date", "Prediction Date"])
def test_a_cut_off_is_known_by_its_usual_names(examples, name):
    assert examples(f"patient_id,{name}\np,03/25/2021\n")["prediction_time"][0] == pd.Timestamp("2021-03-25")


def test_labels_whose_cut_off_is_empty_or_unnamed_are_refused(csv, ingest, examples):
    ingest(csv(LOCAL))
    empty = pd.DataFrame({"patient_id": ["p"], "prediction_time": pd.NaT})
    unnamed = "patient_id,surgery,dob,cost\np,25/03/2021,1950-01-01,44280\n"
    for labels, words in [(empty, "is empty"), (unnamed, "dates in surgery are not used")]:
        with pytest.raises(longnote.InputError, match=f"{words}.*--prediction-time-column"):
            examples(labels)
        assert examples(labels, prediction_time_column="none")["prediction_time"].isna().all()
    assert examples(unnamed, prediction_time_column="surgery")["prediction_time"][0].day == 25
    ingest(csv("patient_id,text\np,undated\n"), replace=True)
    assert len(examples(unnamed)) == 1


@pytest.mark.parametrize("zone", ["Australia/Sydney", "-03:30"])
@pytest.mark.parametrize("form", ["DataFrame", "Arrow", "Parquet"])
def test_a_zone_aware_column_keeps_its_days_and_its_midnights(ingest, tmp_path, zone, form):
    days = pd.to_datetime(["2021-03-25", "2021-07-26", None]).tz_localize(zone)
    table = pd.DataFrame({"note_id": [0, 1, 2], "patient_id": "p", "note_date": days, "text": "a"})
    table.to_parquet(tmp_path / "n.parquet")
    notes = ingest({"DataFrame": table, "Arrow": pa.table(table), "Parquet": tmp_path / "n.parquet"}[form])
    assert [notes[key]["chartdate"] for key in "012"] == [date(2021, 3, 25), date(2021, 7, 26), None]
    last_seconds = (days + timedelta(days=1, seconds=-1)).tz_convert(None)
    assert [notes[key]["available_time"] for key in "01"] == list(last_seconds[:2])


@pytest.mark.parametrize(("zone", "hour"), [("UTC+02:00", 8), ("GMT", 10), ("Europe/Paris", 9), ("EST", 15)])
def test_a_named_zone_counts_as_an_offset(csv, ingest, corpus, zone, hour):
    notes = ingest(csv(f"patient_id,charttime,text\np,2021-01-25 10:00:00 {zone},a\n"))
    assert available(notes) == {"a": datetime(2021, 1, 25, hour)}
    assert corpus.is_utc


@pytest.mark.parametrize("zone", ["BST", "IST", "AST", "CEST"])
def test_an_abbreviated_zone_is_not_guessed(csv, ingest, corpus, zone):
    notes = csv(f"patient_id,charttime,text\np,2021-07-25 10:00:00 {zone},a\n")
    with pytest.raises(longnote.InputError, match=r"abbreviation.*date_format="):
        ingest(notes)
    read = ingest(notes, date_format=f"%Y-%m-%d %H:%M:%S {zone}")
    assert available(read) == {"a": datetime(2021, 7, 25, 10)}
    assert not corpus.is_utc


def test_patterns_that_disagree_on_a_date_are_refused(csv, ingest):
    clear = "patient_id,charttime,text\np,03/25/2021,a\np,26/03/2021,b\n"
    patterns = ["%d/%m/%Y", "%m/%d/%Y"]
    assert [time.month for time in available(ingest(csv(clear), date_format=patterns)).values()] == [3, 3]
    with pytest.raises(longnote.InputError, match=r"row 3.*another date by each"):
        ingest(csv(clear + "p,03/04/2021,c\n"), date_format=patterns)


def test_a_placeholder_for_no_time_makes_no_note_available_early(csv, ingest):
    rows = "p,2021-03-25 10:00,1900-01-01 00:00:00.000,a\np,1899-12-30,,b\n"
    notes = ingest(csv("patient_id,charttime,signed_date,text\n" + rows))
    assert available(notes) == {"a": datetime(2021, 3, 25, 10), "b": None}


def test_appends_read_the_columns_that_flags_named_before(csv, ingest):
    header = "uid,patient_id,mrn,saved,rev,text\n"
    flags = {"note_id_column": "uid", "patient_id_column": "mrn", "storetime_column": "saved"}
    ingest(csv(header + "a,x,p,2021-03-25 10:00,1,first\n"), version_column="rev", **flags)
    ingest(csv(header + "a,x,p,2021-03-28 10:00,3,third\n"), append=True)
    notes = ingest(csv(header + "a,x,p,2021-03-26 10:00,2,second\n"), append=True)
    assert available(notes) == {"third": datetime(2021, 3, 28, 10)}
    assert notes["a"]["patient_id"] == "p"
    assert "b" in ingest(csv("note_id,patient_id,text\nb,q,of another source\n"), append=True)


def test_row_numbers_that_were_left_out_stay_out_of_appends(csv, ingest):
    notes = csv("row_id,patient_id,text\n1,p,a\n")
    derived = ingest(notes, note_id_column="none")
    assert ingest(notes, append=True, version_column="none") == derived


def test_a_csv_file_that_excel_has_cut_is_read_only_when_allowed(csv, ingest):
    cut = "patient_id,text\np,short\np," + "é" * 32_767 + "\n"
    with pytest.raises(longnote.InputError, match=r"row 2.*32,767.*allow_incomplete"):
        ingest(csv(cut))
    assert len(ingest(csv(cut), allow_incomplete=True)) == 2
    assert len(ingest(csv(cut + "p," + "a" * 40_000))) == 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_table_beside_text_files_is_judged_by_its_header_in_any_encoding(tmp_path, ingest, encoding):
    folder = write(tmp_path / "in", {"p/a.txt": "a"})
    (folder / "side.csv").write_text("patient_id,ward\np,é\n", encoding)
    assert list(ingest(folder)) == ["p/a.txt"]
    (folder / "side.csv").write_text("patient_id,text\nq,é\n", encoding)
    with pytest.raises(longnote.InputError, match="encoding"):
        ingest(folder)


def test_an_unreadable_workbook_beside_the_notes_is_not_passed_over(csv, ingest):
    csv("locked", "more.xlsx")
    folder = csv("patient_id,text\np,a\n").parent
    with pytest.raises(longnote.InputError, match=r"more\.xlsx may hold notes"):
        ingest(folder)
    assert len(ingest(folder, allow_incomplete=True)) == 1


def test_labels_whose_only_limit_is_empty_are_refused(examples):
    labels = "patient_id,visit_id,label\np,,1\n"
    with pytest.raises(longnote.InputError, match="visit_id is empty"):
        examples(labels)
    assert len(examples(labels, prediction_time_column="none")) == 1


def test_a_follow_up_time_beside_the_cut_off_date_stays_a_column(examples):
    labels = examples("patient_id,date,time\np,2021-03-25,120\n", prediction_time_column="date")
    assert labels[["prediction_time", "time"]].values.tolist() == [[pd.Timestamp("2021-03-25"), "120"]]


def test_rows_of_another_category_show_the_order_of_day_and_month(csv, ingest):
    notes = csv("patient_id,category,date,text\np,x,25/03/2021,a\np,x,never,b\np,y,03/04/2021,c\n")
    assert available(ingest(notes, category="y")) == {"c": datetime(2021, 4, 3, 23, 59, 59)}
