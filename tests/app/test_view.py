"""Every page is made from one view of the folder, which follows what the commands do to it."""

import shutil

import pandas as pd
import pytest

import longnote
from longnote.app import charts
from longnote.app.folder import Folder
from longnote.app.settings import ServeSettings
from tests.admin.traces import decisions_of
from tests.release.releases import copy_of
from tests.support import s3
from tests.support.pages import (
    MOVES,
    NOTES,
    TEXTS,
    decide,
    exported,
    form_of,
    get,
    listed,
    send,
    shown,
    site_of,
)


def change(out, note_id, **changes):
    note = next(row for row in NOTES if row["note_id"] == note_id)
    longnote.ingest(pd.DataFrame([note | changes]), out=out, append=True)


def test_an_ingest_alone_takes_old_evidence_and_flagged_notes_off_the_review_pages(site, out):
    assert "Says 55-year-old male" in shown(site, "/review/alert", note="003-0")
    change(out, "003-0", text="Corrected.")
    change(out, "010-1", is_error=True)
    page = shown(site, "/review/alert", note="003-0")
    assert "Corrected." in page
    assert "edited after the audit" in page
    assert not any(words in page for words in ("55-year-old", "Given3", "%"))
    assert set(listed(site)) == {"003-0", "=1+1"}
    assert get(site, "/review/alert", note="010-1").status_code == 400


def test_a_suggested_chart_that_has_left_the_corpus_is_not_shown(site, out):
    assert "Patient 017" in shown(site, "/review")
    longnote.ingest(
        pd.DataFrame(NOTES).query("patient_id != '017'"), keep_column="ward", out=out, replace=True
    )
    assert "017" not in shown(site, "/review") + shown(site, "/review/alert", note="=1+1")


def test_an_erased_patient_leaves_every_page_though_the_registration_table_still_has_them(site, out):
    pages = [
        ("/chart", {"patient": "020"}),
        ("/chart", {"patient": "001", "count": 100}),
        ("/patients.json", {"who": "giv"}),
        ("/search", {"q": TEXTS["020-1"], "view": "ranked", "hits": 100}),
        ("/review", {}),
    ]
    form = form_of(get(site, "/review/alert", note="003-0"))
    assert all("Given20" in get(site, path, **asked).text for path, asked in pages)
    longnote.erase(out=out, patient="020", confirm=True)
    for path, asked in pages:
        page = get(site, path, **asked).text
        assert "Given20" not in page
        assert "patient=020" not in page
    assert "Given3 Family3" in shown(site, "/chart", patient="003")
    assert "Nothing was saved" in send(site, form, decision="confirmed", reviewer="ab").text
    assert list(out.glob("decisions/*")) == []


def test_a_page_is_made_again_if_the_corpus_is_replaced_meanwhile(site, out, monkeypatch):
    """The places of the notes are then those of another corpus, where another patient's notes lie."""
    read = charts.Chart.read
    earlier = [{"note_id": f"new-{n}", "patient_id": "000", "text": f"Note {n}."} for n in range(4)]

    def read_after_an_ingest(view, patient_id):
        monkeypatch.setattr(charts.Chart, "read", read)
        longnote.ingest(pd.DataFrame(earlier), out=out, append=True)
        return read(view, patient_id)

    monkeypatch.setattr(charts.Chart, "read", read_after_an_ingest)
    page = shown(site, "/chart", patient="008")
    assert [note_id for note_id in TEXTS if TEXTS[note_id].strip() in page] == [f"008-{n}" for n in range(4)]


def test_a_chart_needs_neither_the_model_nor_the_index(site, out, monkeypatch):
    monkeypatch.delattr("longnote.tasks.search.index.Index")
    expected = exported(site, "/chart/similar.csv", patient="007", count=3)["patient_id"]
    assert len(expected) == 3
    assert all(f"patient={other}" in get(site, "/chart", patient="007").text for other in expected)
    for file in out.glob("index/*.lance/data/*"):
        file.write_bytes(b"damaged")
    page = shown(site, "/chart", patient="007", q="aortitis", only=1)
    assert "1 of 4 notes mention it" in page
    assert "Run `longnote index`" in page


def test_a_folder_in_an_object_store_is_reviewed_and_followed(out, bucket):
    site = site_of(s3.upload(out, f"{bucket}/run"))
    assert set(listed(site)) == set(MOVES)
    assert "Saved" in decide(site, "003-0", right_patient="given3 family3").text
    work = exported(site_of(f"{bucket}/run"), "/review/work-list.csv")
    columns = ["note_id", "patient_name", "right_patient_id", "right_patient_name"]
    assert work[columns].to_numpy().tolist() == [["003-0", "Given20 Family20", "003", "Given3 Family3"]]
    assert len(exported(site, "/chart/similar.csv", patient="007")) == 10
    change(f"{bucket}/run", "010-1", patient_id="010")
    assert listed(site) == ["=1+1"]


@pytest.mark.parametrize("given", [{}, {"out": "longnote-demo"}])
def test_serve_finds_the_results_of_the_demo(out, tmp_path, monkeypatch, given):
    run = shutil.move(out, tmp_path / "longnote-demo/run")
    monkeypatch.chdir(tmp_path)
    assert Folder.open(ServeSettings.load(**given)).root.path == str(run)


def test_the_decisions_of_a_released_folder_are_shown_whole(tmp_path):
    run = copy_of("545b3a3", tmp_path / "given") / "run"
    expected = decisions_of(run)
    site = site_of(run)
    assert len(expected) > 3
    for state in ("confirmed", "dismissed"):
        decided = {note_id for (note_id, _), (decision, _) in expected.items() if decision == state}
        assert set(listed(site, state=state)) == decided != set()
        assert all("History" in shown(site, "/review/alert", note=note_id) for note_id in decided)
    assert "No patient was found" in shown(site, "/patients", who="nobody")
