"""An erased patient's notes go wherever they are filed, and no later export brings them back."""

import re
import shutil
from contextlib import suppress
from itertools import count

import pandas as pd
import pytest

import longnote
from longnote.io.storage import Location
from longnote.io.workspace import writing
from longnote.tasks.audit.decisions.log import DecisionLog
from longnote.tasks.audit.decisions.tables import entry_table
from longnote.training.provenance import hashed
from tests.admin.traces import decide, decisions_of, found_in
from tests.support.files import read_rows, snapshot
from tests.support.kills import Killed, kill_at

X, Y, Z = "patient-x", "patient-y", "patient-z"
ROWS = [
    ("note-x", X, "words of x"),
    ("blank-x", X, ""),
    ("misfiled", Y, "more words of x"),
    ("note-y", Y, "words of y"),
    ("note-z", Z, "words of z"),
]
OTHERS = {"note-y": Y, "note-z": Z}
SECRETS = [X, "note-x", "blank-x", "misfiled", "words of x"]


def table(rows):
    return pd.DataFrame(rows, columns=["note_id", "patient_id", "text"])


def filing(out):
    return {row["note_id"]: row["patient_id"] for row in read_rows(out / "corpus/notes")}


def set_aside(out, rows, ending=""):
    """A file as earlier releases wrote them."""
    (out / "set-aside").mkdir(exist_ok=True)
    file = out / f"set-aside/longnote-20260101T000000-0123abcd{ending}.parquet"
    table(rows).assign(charttime=pd.NaT).to_parquet(file)
    return file


@pytest.fixture
def out(tmp_path):
    longnote.ingest(table(ROWS), out=tmp_path / "out")
    with writing(str(tmp_path / "out"), "audit") as workspace:
        (workspace.output("audit").draft / "decisions.parquet").write_table(entry_table([]))
        workspace.output("audit").publish({})
    return tmp_path / "out"


def test_a_note_that_was_confirmed_as_theirs_goes_and_stays_away(out):
    decide(out, "misfiled", Y, "confirmed", X)
    decide(out, "note-y", Y, "open", X)
    decide(out, "note-z", Z, "confirmed", Y)
    erased = longnote.erase(patient=X, out=out, confirm=True)
    assert (erased["notes"], erased["notes_misfiled"]) == (2, 1)
    assert decisions_of(out)[("note-z", Z)] == ("confirmed", Y)
    assert (filing(out), found_in(out, SECRETS)) == (OTHERS, set())

    later_exports = [
        ROWS[2],
        ("misfiled", Y, "more words of x, edited"),
        ("misfiled", Z, "more words of x"),
        ("renumbered", Y, "more words of x"),
    ]
    for row, flags in zip(later_exports, [{}, {"append": True}, {"replace": True}, {}], strict=True):
        summary = longnote.ingest(table([*ROWS[:2], row, *ROWS[3:]]), out=out, **flags)
        assert (summary["rows_of_erased_patients"], summary["notes_skipped"]) == (3, 0)
        assert (filing(out), found_in(out, SECRETS)) == (OTHERS, set())


def test_undoing_lets_their_notes_in_again_and_nobody_elses(out, cli):
    decide(out, "misfiled", Y, "confirmed", X)
    longnote.erase(patient=[X, Z], out=out, confirm=True)
    before = snapshot(out)
    assert "With --confirm" in cli("erase", "--undo", "--patient", X, "--out", out).out
    assert cli("erase", "--undo", "--patient", Y, "--out", out, "--confirm").code == 2
    assert snapshot(out) == before
    assert cli("erase", "--undo", "--patient", X, "--out", out, "--confirm").code == 0
    longnote.ingest(table(ROWS), out=out)
    assert filing(out) == {"note-x": X, "misfiled": Y, "note-y": Y}


def test_two_folders_remember_a_patient_by_different_hashes(out, tmp_path):
    remembered = []
    for folder in (out, shutil.copytree(out, tmp_path / "copy")):
        longnote.erase(patient=X, out=folder, confirm=True)
        remembered.append(set(Location.parse(folder / ".runs/erased.json").read_json()["patients"]))
    assert [len(hashes) for hashes in remembered] == [1, 1]
    assert remembered[0] != remembered[1]


@pytest.mark.parametrize("flags", [{}, {"append": True}, {"replace": True}], ids=str)
def test_a_note_that_was_moved_to_them_does_not_return_with_an_older_export(out, flags):
    decide(out, "misfiled", Y, "dismissed")
    longnote.ingest(table([*ROWS[:2], ("misfiled", X, "more words of x"), *ROWS[3:]]), out=out, **flags)
    longnote.erase(patient=X, out=out, confirm=True)
    longnote.ingest(table(ROWS), out=out, **flags)
    assert (filing(out), found_in(out, SECRETS)) == (OTHERS, set())


@pytest.mark.parametrize("flags", [{}, {"append": True}, {"replace": True}], ids=str)
def test_a_note_that_is_moved_to_them_afterwards_is_refused_until_it_is_erased_too(out, cli, flags):
    longnote.erase(patient=X, out=out, confirm=True)
    corrected = table([("misfiled", X, "more words of x"), *ROWS[3:]])
    with pytest.raises(longnote.InputError, match="note=") as refusal:
        longnote.ingest(corrected, out=out, **flags)
    advice = [f"--{name}={value}" for name, value in re.findall(r'(\w+)="(.*?)"', str(refusal.value))]
    assert cli("erase", *advice, "--note", "mistyped", "--out", out, "--confirm").code == 2
    assert cli("erase", *advice, "--out", out, "--confirm").code == 0
    for export in (corrected, table(ROWS)):
        longnote.ingest(export, out=out, **flags)
        assert (filing(out), found_in(out, SECRETS)) == (OTHERS, set())


def test_a_note_that_was_moved_out_of_their_chart_stays(out):
    set_aside(out, ROWS[2:3], "-replaced")
    longnote.ingest(table([("misfiled", X, "more words of x")]), out=out, append=True)
    longnote.erase(patient=Y, out=out, confirm=True)
    longnote.ingest(table(ROWS), out=out, append=True)
    assert filing(out) == {"note-x": X, "misfiled": X, "note-z": Z}
    assert not found_in(out, [Y])


def test_earlier_copies_under_other_patients_go_from_the_files_that_were_set_aside(out):
    staying = [("note-x", Z, "another note of a reused id"), ("old-y", Y, "earlier words of y")]
    replaced = set_aside(out, [("note-x", Y, "words of x"), staying[0]], "-replaced")
    dropped = set_aside(out, [("derived", Z, "words of x"), ("old-x", X, "earlier words of x"), staying[1]])
    assert longnote.erase(patient=X, out=out, confirm=True)["notes_set_aside"] == 3
    assert [tuple(row.values())[:3] for file in (replaced, dropped) for row in read_rows(file)] == staying
    assert longnote.erase(out=out, confirm=True)["notes_set_aside"] == 2
    assert not list(out.glob("set-aside/*"))


def test_decisions_about_patients_who_are_out_of_the_corpus_stay_unless_nobody_is_named(out):
    decide(out, "note-z", Z, "confirmed", Y)
    decide(out, "note-x", X, "dismissed")
    longnote.ingest(table(ROWS[:4]), out=out, replace=True)
    longnote.erase(patient=X, out=out, confirm=True)
    assert decisions_of(out) == {("note-z", Z): ("confirmed", Y)}
    longnote.erase(out=out, confirm=True)
    assert decisions_of(out) == {}


def test_an_alerts_history_loses_their_id_and_what_was_said_with_it(out):
    decide(out, "note-z", Z, "confirmed", X, comment="has words of x")
    decide(out, "note-z", Z, "dismissed", comment="has words of x")
    decide(out, "note-z", Z, "confirmed", Y, comment="another's")
    shutil.rmtree(out / "audit")  # the log is erased from even so
    longnote.erase(patient=X, out=out, confirm=True)
    history = DecisionLog.read(Location.parse(out)).history(("note-z", Z))
    assert [(entry.decision, entry.comment) for entry in history] == [
        ("confirmed", None),
        ("dismissed", None),
        ("confirmed", "another's"),
    ]
    assert (filing(out)["note-z"], found_in(out, [X, "has words"])) == (Z, set())


def test_a_pretrained_model_goes_if_it_saw_their_note_in_another_chart(out):
    with writing(str(out), "pretrain") as workspace:
        record = {"format": 1, "patients_seen": list(hashed([Y]))}
        (workspace.output("pretrain").draft / "model/longnote.json").write_json(record)
        workspace.output("pretrain").publish({})
    assert str(out / "pretrain") not in longnote.erase(patient=X, out=out)["folders"]
    decide(out, "misfiled", Y, "confirmed", X)
    assert str(out / "pretrain") in longnote.erase(patient=X, out=out)["folders"]


def test_the_message_of_a_failed_run_does_not_keep_their_id(out):
    with suppress(longnote.InputError), writing(str(out), "outcome"):
        raise longnote.InputError(f"{X} has two labels.")
    longnote.erase(patient=X, out=out, confirm=True)
    assert not found_in(out, [X])


def test_an_erase_that_is_killed_at_any_step_is_finished_by_running_it_again(out, tmp_path):
    decide(out, "misfiled", Y, "confirmed", X)
    decide(out, "note-z", Z, "dismissed")
    set_aside(out, [("note-x", Y, "words of x"), ("note-z", Z, "earlier words of z")], "-replaced")
    for step in count():
        copy = shutil.copytree(out, tmp_path / str(step))
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            kill_at(patch, step)
            longnote.erase(patient=X, out=copy, confirm=True)
            break
        longnote.erase(patient=X, out=copy, confirm=True)
        assert (filing(copy), found_in(copy, SECRETS)) == (OTHERS, set()), step
        assert decisions_of(copy) == {("note-z", Z): ("dismissed", None)}, step
    assert step > 10
