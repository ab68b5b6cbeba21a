"""New notes take from the corpus only what they were asked to."""

import base64
import json
import shutil

import pandas as pd
import pytest

import longnote
from longnote.io.workspace import writing
from tests.support.files import read_rows, snapshot, write, write_csv

ROWS = [("1", "a", "first"), ("2", "a", "second"), ("3", "b", "third")]


def table(rows, **columns):
    return pd.DataFrame(rows, columns=["note_id", "patient_id", "text"]).assign(**columns)


def notes_of(out):
    return sorted((row["note_id"], row["patient_id"], row["text"]) for row in read_rows(out / "corpus/notes"))


def changes_in(summary):
    names = [
        "notes_edited",
        "notes_moved",
        "notes_renumbered",
        "notes_deleted",
        "notes_dropped",
        "rows_outdated",
    ]
    return {name.partition("_")[2]: summary[name] for name in names if summary[name]}


@pytest.fixture
def out(tmp_path):
    longnote.ingest(table(ROWS, category=["Echo", "Echo", "Nursing"]), out=tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("rows", "changes"),
    [
        (ROWS, {}),
        ([*ROWS, ("4", "c", "fourth")], {}),
        ([("1", "a", "edited"), ("2", "b", "second"), ROWS[2]], {"edited": 1, "moved": 1}),
        (
            [("1", "c", "new"), ("2", "a", "first"), ("3", "a", "second"), ("4", "b", "third")],
            {"renumbered": 3},
        ),
    ],
)
def test_an_export_that_has_every_note_needs_no_flag(out, rows, changes):
    assert changes_in(longnote.ingest(table(rows), out=out)) == changes
    assert notes_of(out) == rows


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        (ROWS[1:], [], "such as 1."),
        ([("1", "c", "new"), *ROWS[1:]], [], "belong to other notes"),
        ([("1", "a", "second"), ("2", "b", "third")], [], "such as 1."),
        ([("1", "a", " "), *ROWS[1:]], [], "no text"),
        (ROWS, ["--category", "Echo"], "--category leaves some out"),
    ],
)
def test_notes_that_would_drop_one_are_refused_without_replace(out, cli, tmp_path, rows, flags, cause):
    categories = ["Echo", "Echo", "Nursing"][: len(rows)]
    file = write_csv(tmp_path / "n.csv", table(rows, category=categories).to_dict("records"))
    before = snapshot(out / "corpus")
    result = cli("ingest", file, *flags, "--out", out)
    [message] = result.err.splitlines()
    assert (result.code, snapshot(out / "corpus")) == (2, before)
    assert all(words in message for words in ("1 of the corpus's 3", cause, "--append", "--replace"))

    assert "drops: 1." in cli("ingest", file, *flags, "--replace", "--out", out).err
    assert cli("ingest", file, *flags, "--out", tmp_path / "fresh").code == 0
    assert notes_of(out) == notes_of(tmp_path / "fresh")
    assert not (out / "set-aside").exists()


def test_one_of_two_equal_notes_is_not_dropped_for_the_other(out):
    longnote.ingest(table([("4", "a", "first")]), out=out, append=True)
    with pytest.raises(longnote.InputError, match="drop 1 of"):
        longnote.ingest(table([("9", "a", "first"), *ROWS[1:]]), out=out)


def test_new_ids_are_refused_where_an_audit_depends_on_the_old(out):
    with writing(str(out), "audit") as workspace:
        workspace.output("audit").publish({})
    renumbered = table([("9", "a", "first"), *ROWS[1:]])
    with pytest.raises(longnote.InputError, match=r"under new ids.*replace=True"):
        longnote.ingest(renumbered, out=out)
    assert longnote.ingest(renumbered, out=out, replace=True)["notes_renumbered"] == 1


def test_replace_with_append_is_refused(out):
    with pytest.raises(longnote.InputError, match=r"append=True.*replace=True|replace=True.*append=True"):
        longnote.ingest(table(ROWS), out=out, append=True, replace=True)


def test_an_appended_row_may_not_take_the_id_of_another_note(out):
    with pytest.raises(longnote.InputError, match=r"such as 3\. .*note_id_column="):
        longnote.ingest(table([("4", "c", "new"), ("3", "c", "newer")]), out=out, append=True)
    assert notes_of(out) == ROWS


def test_appended_edits_and_moves_are_counted(out, cli, tmp_path):
    rows = [("1", "a", "edited"), ("2", "b", "second"), ("3", "b", "edited too"), ("4", "c", "new")]
    result = cli(
        "ingest", write_csv(tmp_path / "n.csv", table(rows).to_dict("records")), "--append", "--out", out
    )
    assert notes_of(out) == rows
    assert changes_in(json.loads((out / "corpus/summary.json").read_text())) == {"edited": 2, "moved": 1}
    assert "edited: 2." in result.err
    assert "another patient: 1." in result.err


def test_a_skipped_row_deletes_nothing(out):
    rows = [("1", "c", " "), ("2", None, "second"), ("3", "b", "third")]
    night = table(rows, category=["Echo", "Echo", "Nursing"])
    for _ in range(2):
        summary = longnote.ingest(night, out=out, append=True, category="Echo")
        assert notes_of(out) == ROWS
        assert summary["skipped_by_reason"] == {"no text": 1, "no patient id": 1, "category not selected": 1}


def test_a_blank_row_that_is_flagged_as_an_error_withdraws_its_own_note(out):
    summary = longnote.ingest(table([("1", "a", ""), ("3", "c", "")], is_error=True), out=out, append=True)
    assert (notes_of(out), changes_in(summary)) == (ROWS[1:], {"deleted": 1})


def test_an_older_version_loses_whenever_it_comes(tmp_path):
    def send(version, **flags):
        rows = table([("1", "a", f"version {version}"), ROWS[2]], version=[version, 1])
        return longnote.ingest(rows, out=tmp_path, version_column="version", keep_column="version", **flags)

    send(3)
    longnote.erase(patient="b", out=tmp_path, confirm=True)
    assert changes_in(send(1, append=True)) == {"outdated": 1}
    with pytest.raises(longnote.InputError, match="older versions"):
        send(2)
    assert [(row["text"], row["version"]) for row in read_rows(tmp_path / "corpus/notes")] == [
        ("version 3", "3")
    ]
    assert changes_in(send(4, append=True)) == {"edited": 1}
    assert changes_in(send(2, replace=True)) == {"dropped": 1}
    assert notes_of(tmp_path) == [("1", "a", "version 2")]


def resource(kind, text, day=1, content_type="text/plain", **changes):
    attachment = {"contentType": content_type, "data": base64.b64encode(text.encode()).decode()}
    if kind == "DocumentReference":
        parts = {"status": "current", "content": [{"attachment": attachment}], "type": {"text": "Progress"}}
    else:
        parts = {"status": "final", "presentedForm": [attachment], "code": {"text": "Radiology"}}
    meta = {"lastUpdated": f"2024-01-{day:02d}T00:00:00Z"}
    return (
        {"resourceType": kind, "id": "1", "subject": {"reference": "Patient/a"}, "meta": meta}
        | parts
        | changes
    )


def deletion(kind):
    request = {"method": "DELETE", "url": f"{kind}/1"}
    return {"resourceType": "Bundle", "type": "transaction", "entry": [{"request": request}]}


@pytest.fixture
def send(tmp_path):
    """Sends FHIR resources as one export, and gives the corpus's texts by id."""

    def run(*resources, **flags):
        shutil.rmtree(tmp_path / "export", ignore_errors=True)
        files = {
            f"deleted/{number}.ndjson" if "entry" in each else f"{number}.ndjson": json.dumps(each) + "\n"
            for number, each in enumerate(resources)
        }
        longnote.ingest(
            write(tmp_path / "export", files), out=tmp_path / "out", **(flags or {"append": True})
        )
        return {note_id: text for note_id, _, text in notes_of(tmp_path / "out")}

    return run


KINDS = ["DocumentReference", "DiagnosticReport"]


@pytest.mark.parametrize(("first", "second"), [KINDS, KINDS[::-1]])
def test_a_fhir_id_holds_only_within_its_type(send, first, second):
    send(resource(first, "one"))
    assert send(deletion(second)) == {"1": "one"}
    send(resource(first, "one"), append=False)
    assert send(resource(second, "two")) == {"1": "one", f"{second}/1": "two"}
    both = [resource(first, "one, edited", 2), resource(second, "two, edited", 2)]
    for append in (True, False):
        assert send(*both, append=append) == {"1": "one, edited", f"{second}/1": "two, edited"}
    assert send(deletion(second)) == {"1": "one, edited"}


@pytest.mark.parametrize(
    "gone", [deletion(KINDS[0]), resource(KINDS[0], "two", 2, status="entered-in-error")]
)
def test_a_deleted_fhir_note_returns_only_in_a_later_version(send, gone):
    other = {"2": "other"}
    send(resource(KINDS[0], "two", 2), resource(KINDS[0], "other", id="2"))
    assert send(resource(KINDS[0], "%PDF", 3, "application/pdf")) == {"1": "two"} | other
    assert send(gone) == other
    for day in (1, 2):
        assert send(resource(KINDS[0], "stale", day)) == other
    assert send(resource(KINDS[0], "again", 4)) == {"1": "again"} | other


def test_a_corpus_that_does_not_know_its_types_loses_no_note_to_another_type(send, tmp_path):
    send(resource(KINDS[0], "one"))
    (tmp_path / "out/corpus/history.parquet").unlink()
    with pytest.raises(longnote.InputError, match="replace=True"):
        send(deletion(KINDS[1]))
    assert send(resource(KINDS[1], "two")) == {"1": "one", "DiagnosticReport/1": "two"}
    assert send(resource(KINDS[0], "edited", 2)) == {"1": "edited", "DiagnosticReport/1": "two"}
