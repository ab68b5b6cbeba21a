"""The pages in a browser, used as a clerk and a clinician would use them."""

import json
import re
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import psutil
from playwright.sync_api import expect

import longnote
from longnote.corpus.staging import StagedCorpus
from tests.support.pages import MARKUP, MOVES, PATIENTS, TEXTS, decide, downloaded, press


def opened(page, note_id, reviewer="ab"):
    page.get_by_role("row").filter(has_text=f"note {note_id}").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("wrong chart")
    page.wait_for_load_state()
    page.get_by_label("Reviewer").fill(reviewer)
    page.keyboard.press("Escape")
    return page


def name_of(patient_id):
    return {row["patient_id"]: row["name"] for row in PATIENTS}.get(patient_id, f"Patient {patient_id}")


def audit_again(out):
    patients = json.loads((out / "audit/summary.json").read_text())["settings"]["patients"]
    longnote.audit(out=out, fitted=out / "audit/model", patients=patients, budget=3)
    return pd.read_parquet(out / "audit/decisions.parquet").set_index("note_id")


def test_an_alert_shows_the_whole_note_between_two_charts(visit, address):
    page = visit(address)
    expect(page.get_by_role("heading", level=1)).to_have_text("3 alerts left")
    assert set(page.locator("td .id span").all_inner_texts()) == set(MOVES)
    page.get_by_label("Note type").select_option("Nursing")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 alert left")

    note, filed, suggested = map(opened(page, "003-0").get_by_label, ["The note", "Filed under", "Suggested"])
    assert note.locator(".text").text_content() == TEXTS["003-0"]
    expect(filed).to_contain_text("Given20 Family20 female · born 1960-06-01")
    expect(suggested).to_contain_text("Given3 Family3 male · born 1968-06-01")
    conflicts = " ".join(note.locator(".text mark.conflict").all_inner_texts())
    assert re.findall("55|male", conflicts) == ["55", "male"]
    shared = set(note.locator(".text mark.suggested").all_inner_texts())
    assert shared
    assert shared <= {word for number in (1, 2, 3) for word in TEXTS[f"003-{number}"].split()}
    assert filed.bounding_box()["x"] < note.bounding_box()["x"] < suggested.bounding_box()["x"]
    expect(page.get_by_role("button", name="Confirm")).to_be_in_viewport(ratio=1)

    closed = filed.locator("details", has_text="note 020-3")
    closed.evaluate("note => note.open = false")
    closed.locator("summary").click()
    expect(closed.get_by_text(TEXTS["020-3"].strip())).to_be_visible()


def test_decisions_by_keyboard_and_mouse_reach_the_work_list_and_the_next_audit(visit, address, out):
    page = opened(visit(address), "=1+1")
    page.keyboard.press("Alt+s")
    page.keyboard.type("=copied")
    page.keyboard.press("Enter")
    press(page, "Alt+c")
    expect(page.get_by_role("status")).to_contain_text(
        "under Patient 011 is confirmed, and belongs to Patient 017"
    )
    assert len(list((out / "decisions").glob("*.json"))) == 1

    press(page, "Alt+d")
    expect(page.get_by_role("link", name="1 left")).to_be_visible()
    press(page, "Alt+u")
    page.get_by_role("link", name="2 left").click()
    opened(page, "010-1").get_by_label("Right patient").fill("nobody")
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("alert")).to_contain_text("no patient has that name")
    page.get_by_role("button", name="Dismiss").click()
    page.get_by_role("link", name="1 left").click()

    columns = ["note_id", "patient_id", "right_patient_id", "comment", "reviewer"]
    assert downloaded(page, "work list")[columns].to_numpy().tolist() == [
        ["'=1+1", "011", "017", "'=copied", "ab"]
    ]
    decisions = audit_again(out)
    assert decisions["decision"][lambda said: said != "open"].to_dict() == {
        "=1+1": "confirmed",
        "010-1": "dismissed",
    }
    assert decisions.loc["=1+1", columns[2:]].tolist() == ["017", "=copied", "ab"]
    page.reload()
    expect(page.get_by_role("link", name="Confirmed (1)")).to_be_visible()
    expect(page.get_by_title("010-1")).to_have_count(0)


def test_two_reviewers_and_an_audit_at_once_lose_nothing(visit, address, out, monkeypatch):
    first, second = opened(visit(address), "003-0"), opened(visit(address), "003-0")
    press(first, "Alt+c")
    press(second, "Alt+d")
    expect(second.get_by_role("alert")).to_contain_text("someone else has just decided")

    def publish_after_a_decision(staged, publish=StagedCorpus.publish):
        second.goto(address)
        press(opened(second, "010-1"), "Alt+c")
        publish(staged)

    with monkeypatch.context() as patch:
        patch.setattr(StagedCorpus, "publish", publish_after_a_decision)
        assert audit_again(out)["decision"].to_dict() == {"003-0": "confirmed"}
    first.goto(address)
    assert set(downloaded(first, "work list")["note_id"]) == {"003-0", "010-1"}
    assert audit_again(out)["decision"].to_dict() == {"003-0": "confirmed", "010-1": "confirmed"}


def test_undo_restores_the_state_before_and_never_takes_back_anothers_decision(visit, address):
    first = opened(visit(address), "003-0")
    url = first.url
    first.get_by_label("Right patient").fill("003")
    first.get_by_role("button", name="Confirm").click()
    first.goto(url)
    press(first, "Alt+d")
    press(first, "Alt+u")
    expect(first.locator(".tag.confirmed")).to_contain_text("confirmed · ab")
    expect(first.get_by_label("Right patient")).to_have_value("Given3 Family3, born 1968-06-01")

    press(first, "Alt+d")
    second = visit(address)
    second.goto(url)
    second.get_by_label("Reviewer").fill("cd")
    press(second, "Alt+c")
    press(first, "Alt+u")
    expect(first.get_by_role("alert")).to_contain_text("Not undone")
    history = [line.split(" · ")[0] for line in first.locator(".history li").all_inner_texts()]
    assert history == ["confirmed", "dismissed", "undone by ab, back to confirmed", "dismissed", "confirmed"]


def test_a_reviewer_is_shown_what_they_would_replace_even_if_that_is_an_undo(visit, address):
    first = opened(visit(address), "003-0")
    url = first.url
    first.get_by_label("Right patient").fill("003")
    second = opened(visit(address), "003-0")
    first.get_by_role("button", name="Confirm").click()
    press(second, "Alt+c")
    expect(second.locator(".history")).to_contain_text("belongs to Given3 Family3")
    expect(second.get_by_label("Right patient")).to_have_value("Given3 Family3, born 1968-06-01")

    press(first, "Alt+u")
    press(second, "Alt+k")
    expect(second.get_by_role("alert")).to_contain_text("someone else has just decided")
    first.goto(url)
    expect(first.locator(".tag.confirmed")).to_have_count(0)


def test_typing_decides_nothing_and_outlasts_a_look_at_a_chart_on_a_small_screen(visit, address, out):
    page = visit(address)
    page.set_viewport_size({"width": 1093, "height": 530})
    page.get_by_label("From").fill("2024-01-01")
    page.get_by_role("button", name="Filter").click()
    url = opened(page, "003-0", reviewer="").url
    page.keyboard.type("called and dismissed, ok\n")
    page.keyboard.press("Alt+c")
    expect(page.get_by_label("Reviewer")).to_be_focused()
    assert list(out.glob("decisions/*")) == []
    page.keyboard.type("ab")
    page.get_by_label("Right patient").press_sequentially("family3 giv")
    expect(page.locator("datalist option")).to_have_attribute("value", "Given3 Family3, born 1968-06-01")

    page.get_by_role("link", name="Given3 Family3").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Given3 Family3")
    page.get_by_role("link", name="Back to the alert").click()
    expect(page.get_by_label("Comment")).to_have_value("called and dismissed, ok")
    assert parse_qs(urlsplit(page.url).query) == parse_qs(urlsplit(url).query)

    press(page, "Alt+c")  # half a name is not taken for a patient
    page.get_by_role("alert").get_by_role("button", name="Given3 Family3").click()
    press(page, "Alt+k")
    expect(page.get_by_role("status")).to_contain_text("is open, and belongs to Given3 Family3")
    page.locator(".history summary").click()
    expect(page.get_by_label("The note").locator(".text")).to_be_in_viewport(ratio=1)
    assert page.get_by_label("The note").locator(".text").bounding_box()["height"] > 100
    expect(page.get_by_role("button", name="Confirm")).to_be_in_viewport(ratio=1)

    tab = page.context.new_page()
    tab.goto(url)
    expect(tab.get_by_label("Reviewer")).to_have_value("ab")


def test_the_list_its_form_and_the_work_list_agree_after_back(visit, address, site):
    for note_id in MOVES:
        decide(site, note_id)
    page = visit(address)
    page.get_by_role("link", name="Confirmed (3)").click()
    with page.expect_navigation():
        page.get_by_label("Note type").select_option("Nursing")
    assert downloaded(page, "work list (1)")["note_id"].tolist() == ["003-0"]
    page.go_back()
    expect(page.get_by_label("Note type")).to_have_value("")
    expect(page.locator("tbody tr")).to_have_count(3)
    assert len(downloaded(page, "work list (3)")) == 3


def test_a_search_leads_to_hits_the_map_and_a_chart(visit, address):
    page = visit(address)
    page.get_by_role("link", name="Search").click()
    page.get_by_role("link", name="Best hits").click()
    page.get_by_label("Query").fill("aortitis in young women")
    press(page, "Enter")
    best = page.get_by_role("article").first
    expect(best.get_by_role("heading")).to_have_text("Patient 007")
    expect(best).to_contain_text("2024-03-15 · Nursing · note 007-2")
    expect(best).to_contain_text(MARKUP)
    assert best.locator("mark").all_inner_texts() == ["Young", "woman", "aortitis"]
    saved = downloaded(page, "Save these hits")
    shown = page.locator("article h2 a").all_inner_texts()
    assert [name_of(patient_id) for patient_id in saved["patient_id"]] == shown

    page.get_by_label("ward").select_option("ICU")
    expect(page.get_by_text("No hit holds any word of the query")).to_be_visible()
    with page.expect_navigation():
        page.get_by_label("ward").select_option("")
    page.get_by_label("Query").fill('"with aortitis"')
    press(page, "Enter")
    page.get_by_role("link", name="Show on the map").click()
    expect(page.get_by_role("link", name="The best hit")).to_be_visible()
    page.get_by_role("link", name="List").click()
    page.get_by_role("link", name="Patient 007").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Patient 007")
    expect(page.locator(".timeline li")).to_have_count(4)
    like = page.locator("aside a").first
    name = like.inner_text()
    page.get_by_label("How many").fill("25")
    press(page, "Enter")
    nearest = downloaded(page, "Save", role="button")["patient_id"]
    assert list(map(name_of, nearest)) == page.locator("aside a").all_inner_texts()
    assert (len(nearest), name_of(nearest[0])) == (25, name)
    like.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    assert name != "Patient 007"


def test_the_command_listens_on_loopback_and_an_empty_folder_says_what_to_run(visit, tmp_path):
    command = [sys.executable, "-m", "longnote", "serve", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            listening = [tuple(socket.laddr) for socket in psutil.Process(server.pid).net_connections()]
            assert listening == [("127.0.0.1", urlsplit(address).port)]
            page = visit(address)
            for link, needed in {"Review": "audit", "Search": "ingest", "Map": "index"}.items():
                page.get_by_role("link", name=link).click()
                expect(page.locator("pre")).to_have_text(f"longnote {needed} NOTES --out {tmp_path}")
        finally:
            server.terminate()  # a background job would ignore Ctrl-C
        assert "Traceback" not in server.stderr.read()
