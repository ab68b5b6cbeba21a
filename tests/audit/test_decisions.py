"""The log of decisions, and the tables that go into it."""

import time

import pandas as pd
import pytest

from longnote import InputError
from longnote.corpus.settings import SourceSettings
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.io.workspace import writing
from longnote.tasks.audit.decisions.intake import Intake
from longnote.tasks.audit.decisions.log import DecisionLog, Entry
from longnote.tasks.audit.decisions.tables import new_entries, on_known_notes, read_decisions
from tests.release.releases import RELEASES, copy_of
from tests.support.files import snapshot

FILED = pd.DataFrame({"note_id": ["007", "-5", "x"], "patient_id": ["a", "b", "c"], "text_hash": "text"})
X = ("x", "c")
LIST = "note_id,decision,comment,seen_text,seen_entry\n"


@pytest.fixture
def root(tmp_path):
    return Location.parse(tmp_path / "out")


@pytest.fixture
def database(tmp_path):
    with open_database(Location.parse(tmp_path / "scratch")) as database:
        yield database


@pytest.fixture
def read(root, database, tmp_path):
    """Read a table into the log, and return the log."""

    def read_table(text):
        (tmp_path / "decisions.csv").write_text(text)
        log = DecisionLog.read(root)
        given = read_decisions(database, str(tmp_path / "decisions.csv"), SourceSettings())
        log.adding(new_entries(on_known_notes(given, FILED, log), log, "table")).save()
        return DecisionLog.read(root)

    return read_table


def append(root, *said, **more):
    log = DecisionLog.read(root)
    return log.adding([Entry(*said, seen_entry=log.latest_id(said[:2]), **more)]).save()


def decisions(log, key=X):
    return [entry.decision for entry in log.history(key)]


def test_decisions_are_read_as_a_spreadsheet_saves_them(read):
    log = read("\ufeffNote ID;Decision\r\n7; Dismiss \r\n'-5;CONFIRMED\r\nx;\r\n")
    assert {entry.key: entry.decision for entry in log} == {
        ("007", "a"): "dismissed",
        ("-5", "b"): "confirmed",
    }


def test_a_decision_that_fits_no_note_is_refused_unless_its_note_has_moved(read):
    with pytest.raises(InputError, match=r"1 decisions match no note .* such as 8"):
        read("note_id,decision\nx,dismissed\n8,dismissed\n")
    assert list(read("note_id,patient_id,decision\nx,a,confirmed\n")) == []


def test_a_decision_stands_until_it_is_reopened(read):
    read("note_id,decision\n007,dismissed\nx,dismissed\n")
    read("")
    log = read("note_id,decision\n007,open\nx,\n")
    assert [entry.decision for entry in log.standing()] == ["open", "dismissed"]


def test_a_decision_keeps_who_when_and_why_until_it_changes(read):
    header = "note_id,decision,Reviewer,comment,right_patient_id,decided_at\n"
    first = read(header + "x,confirmed,ab,'- wrong ward,b,2024-05-01 09:30\n").latest(X)
    assert list(first.said.values()) == ["confirmed", "b", "- wrong ward", "ab"]
    assert first.decided_at == pd.Timestamp("2024-05-01 09:30")
    assert read("note_id,decision\nx,confirmed\n").history(X) == [first]
    assert list(read(header + "x,,,ask the ward,,\n").latest(X).said.values()) == [
        "confirmed",
        "b",
        "ask the ward",
        "ab",
    ]
    changed = read(header + "x,dismissed,,,,2024-05-01 09:30\n").latest(X)
    assert list(changed.said.values()) == ["dismissed", None, None, None]
    assert abs(changed.decided_at - pd.Timestamp.now("UTC").tz_localize(None)) < pd.Timedelta(hours=1)


def test_a_table_that_is_given_again_undoes_no_later_decision_unless_it_is_dated_later(read, root):
    read("note_id,decision\nx,dismissed\n")
    append(root, *X, "confirmed")
    assert decisions(read("note_id,decision\nx,dismissed\n")) == ["dismissed", "confirmed"]
    for _ in range(2):
        log = read("note_id,decision,decided_at\nx,dismissed,2100-01-01\n")
        assert decisions(log) == ["dismissed", "confirmed", "dismissed"]


def test_only_what_was_changed_in_a_list_is_read_and_each_change_once(read, root):
    shown = append(root, *X, "confirmed").latest_id(X)
    append(root, *X, "open")
    assert decisions(read(f"{LIST}x,confirmed,,text,{shown}\n")) == ["confirmed", "open"]
    for decision in ("dismissed", "dismissed", "confirmed"):
        log = read(f"{LIST}x,{decision},,text,{shown}\n")
    assert decisions(log) == ["confirmed", "open", "dismissed", "confirmed"]
    assert log.clashes() == []


def test_the_next_list_does_not_take_back_an_edit_that_came_too_late_for_it(read, root):
    shown = append(root, *X, "confirmed").latest_id(X)
    header = "note_id,decision,seen_text,seen_entry,seen_run\n"
    read(f"{header}x,dismissed,text,{shown},1\n")
    assert decisions(read(f"{header}x,confirmed,text,{shown},2\n")) == ["confirmed", "dismissed"]


def test_a_row_of_an_old_list_is_about_the_text_that_it_showed(read):
    entry = read(f"{LIST}x,dismissed,,earlier text,\n").latest(X)
    assert [entry.for_text(text).decision for text in ("earlier text", "text")] == ["dismissed", "open"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("note_id,verdict\n007,dismissed\n", "no column 'decision'"),
        ("note_id,decision\nx,\n007,SECRET words\n", "row 2, the value of 'decision' is not dismissed"),
        ("note_id,decision\n,dismissed\n", "row 1, the value of 'note_id' is missing"),
    ],
)
def test_an_unclear_decision_is_refused_without_being_quoted(read, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(text)
    assert "SECRET" not in str(refusal.value)


def test_an_entry_follows_those_that_its_writer_read_whatever_its_clock_says(root, monkeypatch):
    append(root, *X, "confirmed")
    monkeypatch.setattr(time, "time_ns", lambda: 5)
    append(root, *X, "dismissed")
    assert decisions(DecisionLog.read(root)) == ["confirmed", "dismissed"]


def test_two_writers_append_in_an_object_store_while_a_run_holds_the_folder(bucket):
    root = Location.parse(bucket)
    with writing(bucket, "audit"):
        empty = DecisionLog.read(root)
        for decision in ("confirmed", "dismissed"):
            empty.adding([Entry(*X, decision)]).save()
    log = DecisionLog.read(root)
    assert (decisions(log), log.clashes()) == (["confirmed", "dismissed"], [log.latest(X)])


@pytest.mark.parametrize(("release", "entries"), list(zip(RELEASES, [2, 7], strict=True)))
def test_a_released_folder_is_taken_in_once_even_by_two_at_a_time(release, entries, database, tmp_path):
    run = copy_of(release, tmp_path / "given") / "run"
    root = Location.parse(run)
    before = snapshot(run)
    slower = Intake(root, database).read()
    assert snapshot(run) == before

    log = Intake(root, database).save()
    assert (len(list(log)), log.clashes()) == (entries, [])
    assert all(entry.text_hash for entry in log)
    assert Intake(root, database).save().files == log.files
    append(root, "013-1", "033", "open")
    slower.save()
    assert decisions(DecisionLog.read(root), ("013-1", "033")) == ["confirmed", "open"]
