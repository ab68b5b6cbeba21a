import hashlib
import json
import logging

import pandas as pd
import pytest

import longnote
from longnote.app import search
from tests.admin.traces import found_in
from tests.support.pages import MARKUP, NOTES, TEXTS, TOKEN

ASKED = {"note": "003-0", "patient": "003", "q": "aortitis"}


def decide(client, note="003-0", patient_id="020", headers=None, token=TOKEN, **form):
    text_hash = hashlib.sha256(TEXTS[note].encode()).hexdigest()
    form = (
        {"patient_id": patient_id, "decision": "confirmed", "seen": "", "text_hash": text_hash}
        | {"reviewer": "ab"}
        | form
    )
    return client.post(
        "/review/alert", query_string={"note": note, "token": token}, data=form, headers=headers
    )


def test_every_address_needs_the_token_and_this_host_and_forbids_caching(site):
    client = site.test_client()
    paths = {
        rule.rule.replace("<path:filename>", "keys.js")
        for rule in site.url_map.iter_rules()
        if "GET" in rule.methods
    }
    assert len(paths) > 8
    for path in paths:
        allowed = client.get(path, query_string=ASKED | {"token": TOKEN})
        refused = [
            client.get(path, query_string=ASKED),
            client.get(path, query_string=ASKED | {"token": "wrong é"}),
            client.get(path, query_string=ASKED | {"token": TOKEN}, headers={"Host": "other.example"}),
        ]
        assert allowed.status_code in (200, 302)
        assert [response.status_code for response in refused] == [403, 403, 400]
        assert not any(TOKEN in response.text for response in refused)
        assert {response.headers["Cache-Control"] for response in [allowed, *refused]} == {"no-store"}
        assert allowed.mimetype != "text/html" or MARKUP not in allowed.text
        allowed.close()


@pytest.mark.parametrize(
    "sent",
    [
        {"token": ""},
        {"headers": {"Origin": "http://localhost:9"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ],
)
def test_only_the_pages_themselves_can_decide(site, out, sent):
    refused = decide(site.test_client(), **sent)
    assert refused.status_code == 403
    assert ("Nothing was saved" in refused.text) == ("token" in sent)
    assert list(out.glob("decisions/*")) == []
    assert decide(site.test_client(), headers={"Origin": "http://localhost"}).status_code == 303


def test_a_failure_shows_and_logs_neither_query_nor_text(site, monkeypatch, caplog):
    def quoting():
        raise ValueError(search.asked()["q"])

    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(search, "requested_cohort", quoting)
    response = site.test_client().get("/search", query_string=ASKED | {"token": TOKEN})
    assert response.status_code == 500
    assert "ValueError" in caplog.text
    assert "aortitis" not in caplog.text + response.text


def test_erase_takes_a_patients_decisions_and_keeps_the_others(site, out):
    decide(site.test_client(), comment="about twenty")
    decide(site.test_client(), "010-1", "005", comment="about five")
    longnote.erase(out=out, patient="020", confirm=True)
    assert found_in(out / "decisions", ["about twenty", "about five"]) == {
        ("about five", file.name) for file in (out / "decisions").iterdir()
    }
    assert pd.read_parquet(out / "audit/decisions.parquet")["comment"].tolist() == ["about five"]
    response = site.test_client().get("/chart", query_string={"patient": "020", "token": TOKEN})
    assert "020-" not in response.text


@pytest.mark.parametrize(
    ("change", "message"),
    [({"patient_id": "003"}, "has left that patient"), ({"text": "Other."}, "text has changed")],
)
def test_a_decision_on_a_note_that_changed_while_its_page_was_open_is_not_saved(site, out, change, message):
    note = next(row for row in NOTES if row["note_id"] == "003-0")
    longnote.ingest(pd.DataFrame([note | change]), out=out, append=True)
    response = decide(site.test_client())
    assert (response.status_code, "Not saved" in response.text, message in response.text) == (409, True, True)
    assert list(out.glob("decisions/*")) == []


def test_a_form_that_is_sent_twice_is_saved_once_but_a_second_reviewer_is_told(site, out):
    statuses = [decide(site.test_client(), reviewer=name).status_code for name in ("ab", "ab", "cd")]
    assert (statuses, len(list(out.glob("decisions/*")))) == ([303, 303, 409], 1)


def test_the_pages_leave_out_a_changed_note_and_say_so(site, out):
    client, asked = site.test_client(), {"q": "aortitis", "view": "ranked", "token": TOKEN}
    assert "007-2" in client.get("/search", query_string=asked).text
    note = next(row for row in NOTES if row["note_id"] == "007-2")
    longnote.ingest(pd.DataFrame([note | {"text": "Corrected."}]), out=out, append=True)
    for path in ("/search", "/map"):
        page = client.get(path, query_string=asked).text
        assert "leaves out 1 new or changed note." in page
        assert "007-2" not in page
    assert "not indexed yet" in client.get("/search/hits.csv", query_string=asked).text


def test_an_alert_says_when_the_registration_table_is_gone(site, out):
    asked = {"note": "003-0", "token": TOKEN}
    assert "cannot be read" not in site.test_client().get("/review/alert", query_string=asked).text
    summary = json.loads((out / "audit/summary.json").read_text())
    summary["settings"]["patients"] = str(out / "moved.csv")
    (out / "audit/summary.json").write_text(json.dumps(summary))
    assert "table cannot be read" in site.test_client().get("/review/alert", query_string=asked).text


def test_a_description_that_no_chart_holds_in_full_gets_the_best_hits_and_no_cohort(site):
    page = site.test_client().get("/search", query_string={"q": "aortitis unheard", "token": TOKEN}).text
    assert "0 patients of 30" in page
    assert "007-2" in page
    assert "cohort.csv" not in page
