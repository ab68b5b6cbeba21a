"""The search page's count, on a folder that has notes alone."""

import html
import io
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import longnote
from tests.support.files import write_csv
from tests.support.pages import MARKUP, TOKEN, downloaded, press, site_of

SAID = [f"=Small effusion {MARKUP}.", "Possible effusion.", "No effusion.", "Lungs are clear."]
IDS = [f"{number:04d}" for number in range(2100)]
STATED = [name for name in IDS if int(name) % 4 < 2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    notes = [
        {
            "patient_id": name,
            "chartdate": "2024-01-15",
            "category": "Radiology",
            "text": f"Seen. {SAID[int(name) % 4]}",
        }
        for name in IDS
    ]
    notes.append(
        {"patient_id": "0000", "chartdate": "2024-02-15", "category": "Nursing", "text": "Gout. Effusions."}
    )
    longnote.ingest(pd.DataFrame(notes), out=folder / "out")
    patients = write_csv(
        folder / "patients.csv", [{"patient_id": "0000", "name": "Given Family", "mrn": "M77"}]
    )
    return site_of(folder / "out", patients=patients)


def get(site, path="/search", **asked):
    return site.test_client().get(path, query_string={"token": TOKEN} | asked)


def exported(site, **asked):
    return pd.read_csv(io.BytesIO(get(site, "/search/cohort.csv", **asked).data), dtype=str)


def test_the_pages_and_the_export_hold_exactly_the_counted_patients(site):
    page = get(site, q="effusion").text
    assert "1,050 patients of 2,100" in page
    assert "only denied in 525 more" in page
    shown = re.findall(r'<h2><a href="/chart\?patient=(\d+)', page)
    while following := re.search(r'href="([^"]+)">Next', page):
        page = site.test_client().get(html.unescape(following[1])).text
        shown += re.findall(r'<h2><a href="/chart\?patient=(\d+)', page)
        assert MARKUP not in page
    assert shown == STATED

    plain = exported(site, q="effusion")
    assert (plain["patient_id"].tolist(), "sentence" in plain) == (STATED, False)
    sentences = exported(site, q="effusion", sentences=1)["sentence"]
    assert sentences.tolist() == [f"'{SAID[0]}", SAID[1]] * 525


@pytest.mark.parametrize("query", ["effusion gout", "small effusion -gout", "NOT effusion", "clear OR gout"])
def test_the_page_agrees_with_find(site, query):
    out = site.config["FOLDER"].root.path
    longnote.find(query, out=out)
    expected = pd.read_csv(f"{out}/find/patients.csv", dtype=str).query("match == '1'")["patient_id"]
    assert exported(site, q=query, sentences=1)["patient_id"].tolist() == expected.tolist() != []
    assert f"<h1>{len(expected):,} patient" in get(site, q=query).text


@pytest.mark.parametrize("typed", ["0000", "m77", "given family"])
def test_one_chart_is_found_by_id_record_or_name_and_shows_every_mention(site, typed):
    page = get(site, q="effusion", patient=typed).text
    assert re.findall(r'class="query">(\w+)', page) == ["effusion", "Effusions"]
    assert ">Given Family</a>" in page
    assert "record M77" in page


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"q": "(effusion"}, "this bracket is never closed"),
        ({"q": "effusion not edema"}, "Write NOT in capitals"),
        ({"since": "20244-01-01"}, "The date under From is no day"),
        ({"since": "2024-02-01", "until": "2024-01-01"}, "From comes after"),
        ({"status": ""}, "Tick at least one"),
        ({"patient": "nobody"}, "No patient here"),
        ({"label:category": "Gone"}, '"Gone" selected'),
        ({"view": "ranked"}, "longnote index --out"),
    ],
)
def test_a_fault_is_told_beside_the_form(site, asked, message):
    page = get(site, **{"q": "effusion"} | asked).text
    assert message in page
    assert 'aria-label="Query"' in page
    assert "Export" not in page


def test_the_form_the_count_and_the_export_agree_after_back(visit, address):
    page = visit(address)
    page.get_by_label("Query").fill("effusion")
    press(page, "Enter")
    page.get_by_label("uncertain").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("525 patients of 2,100")
    page.get_by_label("From").fill("2024-02-01")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("1 patient of 1")
    assert downloaded(page, "Export the cohort")["patient_id"].tolist() == ["0000"]

    page.go_back()
    expect(page.get_by_label("From")).to_have_value("")
    assert len(downloaded(page, "Export the cohort")) == 525
    page.go_back()
    expect(page.get_by_label("uncertain")).to_be_checked()
    assert downloaded(page, "Export the cohort")["patient_id"].tolist() == STATED

    page.get_by_role("link", name="Patient 0001").click()
    expect(page.locator("mark")).to_have_text("effusion")
