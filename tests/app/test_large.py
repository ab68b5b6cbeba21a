"""What a small folder does not reach: pages of alerts, a long chart, and the approximate index."""

import re
from datetime import date, timedelta

import pandas as pd
import pytest
from playwright.sync_api import expect

import longnote
from longnote.tasks.search import tables
from tests.support.charts import chart_rows, moved, note_of
from tests.support.models import save_static_model
from tests.support.pages import decide, exported, get, listed, shown, site_of

MOVES = {f"{number:03d}-0": f"{(number + 7) % 100:03d}" for number in range(75)}
DAYS = [date(2020, 1, 1) + timedelta(number) for number in range(320)]
LONG = [
    {
        "note_id": f"long-{number}",
        "patient_id": "long",
        "charttime": f"{day}T21:30:00-05:00",
        "text": note_of(200, number) + ("\nSeen." * 80 + "\nHas aortitis.") * (number % 100 == 10),
    }
    for number, day in enumerate(DAYS)
]
NOTES = [row | {"charttime": "2024-03-01T21:30:00-05:00"} for row in moved(chart_rows(100), MOVES)] + LONG


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    model = save_static_model(folder / "model", [row["text"] for row in NOTES])
    longnote.audit(pd.DataFrame(NOTES), out=folder / "out", model=model, budget=60, threshold=1e-4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "EXHAUSTIVE_UP_TO", 300)
        longnote.index(out=folder / "out", model=model)
    return folder / "out"


@pytest.fixture
def first_folder(large):
    return large


def test_the_pages_list_exactly_the_audits_budget_and_lead_through_it(site, out):
    expected = pd.read_csv(out / "audit/review.csv", dtype=str)["note_id"].tolist()
    assert len(pd.read_parquet(out / "audit/alerts.parquet")) > len(expected) == 60
    assert [listed(site, page=page) for page in (1, 2, 9)] == [expected[:50], expected[50:], expected[50:]]
    assert "more beyond its budget of 60" in shown(site, "/review")
    assert decide(site, expected[49]).request.args["note"] == expected[50]
    assert decide(site, expected[59], "dismissed").request.args["note"] == expected[0]
    assert "58 alerts left" in shown(site, "/review")


def test_an_evening_note_keeps_its_day_and_its_time_says_utc(site, out):
    note_id = next(note_id for note_id in listed(site) if note_id in MOVES)
    when = "2024-03-01 (2024-03-02 02:30 UTC)"
    assert when in shown(site, "/review/alert", note=note_id)
    assert when in (out / "audit/review.csv").read_text()
    assert note_id in listed(site, since="2024-03-01", until="2024-03-01")
    assert listed(site, since="2024-03-02") == []
    assert "no day of the calendar" in shown(site, "/review", since="20244-01-01")


def test_a_long_chart_is_paged_and_searched_whole(visit, address):
    page = visit(address)
    page.set_viewport_size({"width": 1093, "height": 530})
    page.goto(address.replace("/?", "/chart?patient=long&note=long-210&q=aortitis&"))
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport(ratio=1)
    expect(page.locator("[open] mark")).to_be_in_viewport(ratio=1)
    seen = set()
    for link in ("Later notes", "Earlier notes", "Earlier notes", "Earlier notes"):
        seen.update(page.locator(".timeline .id span").all_inner_texts())
        with page.expect_navigation():
            page.get_by_role("link", name=link).click()
    seen.update(page.locator(".timeline .id span").all_inner_texts())
    assert seen == {row["note_id"] for row in LONG}

    page.get_by_role("button", name="Search this chart").click()
    expect(page.get_by_role("status")).to_contain_text("4 of 320 notes")
    expect(page.locator("[open] mark")).to_have_count(4)


def test_the_best_hits_come_through_the_approximate_index(large):
    site = site_of(large)
    passages = site.config["FOLDER"].view().index().retriever.passages
    assert any(index.name.startswith("vector") for index in passages.list_indices())
    asked = {"q": note_of(80, 1), "view": "ranked"}
    hits = exported(site, "/search/hits.csv", **asked)
    assert (len(hits), hits["note_id"][0]) == (20, "080-1")
    page = get(site, "/search", **asked).text
    assert re.findall(r'<h2><a href="/chart\?patient=(\w+)', page) == hits["patient_id"].tolist()
