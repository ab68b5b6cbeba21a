"""The map: its layout, its colourings, and what its address selects."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.spatial import KDTree

import longnote
from longnote.app.map import layout, selection
from longnote.app.map.colouring import colourings
from longnote.tasks.search.neighbours import ChartVectors
from tests.support.pages import MARKUP, downloaded, exported, get, shown

IDS = pd.Index([f"{number:03d}" for number in range(200)], "str")
LEFT = "-1_-1_0.5_-1_0.5_2_-1_2"  # the outline of the map's left half


def laid_out(vectors, landmarks):
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    everyone = ChartVectors(list(IDS[: len(vectors)]), vectors)
    sample = ChartVectors(everyone.patient_ids[:landmarks], vectors[:landmarks])
    return layout.Layout.of(sample, [everyone]).places.sort_index()


def test_patients_beyond_the_landmarks_lie_in_their_own_cluster_and_none_is_covered(monkeypatch):
    monkeypatch.setattr(layout, "LANDMARKS", 100)
    kinds = np.arange(200) % 4
    places = laid_out(np.eye(8)[kinds] + np.random.default_rng(0).normal(0, 0.05, (200, 8)), 100)
    distances, rows = KDTree(places).query(places, [2])
    assert places.index.equals(IDS)
    assert (kinds[rows[:, 0]] == kinds).all()
    assert distances.min() > 0.01


@pytest.mark.parametrize("count", [1, 2, 12])
def test_equal_charts_each_have_a_place(count):
    assert len(laid_out(np.ones((count, 8)), count).dropna().drop_duplicates()) == count


def coloured(**columns):
    registered = pd.DataFrame({name: list(map(str, values)) for name, values in columns.items()}, IDS)
    return colourings(IDS, registered, pd.DataFrame({"patient_id": pd.Categorical(IDS)}))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cancer", [f"type {number}" for number in range(23)]),
        ("visit", range(20240101, 20240141)),
        ("lab", [f"{number:02d}" for number in range(40)]),
        ("drg", range(95, 135)),
        ("floor", range(1, 21)),
    ],
)
def test_every_value_and_code_is_named_and_looks_different(name, values):
    column = np.resize(list(values), 200)
    colouring = coloured(**{name: column})[name]
    *legend, _ = colouring.legend()
    assert [group.name for group in legend] == list(map(str, values))
    assert len({(group.colour, group.marker) for group in legend}) == len(values)
    assert colouring.groups.tolist() == list(map(str, column))


def test_amounts_are_grouped_in_fifths_however_close_and_keep_their_values():
    costs = [f"{20240000 + number}.5" for number in range(200)]
    found = coloured(cost=costs, days=np.arange(200) // 2)
    assert found["cost"].groups.tolist() == [
        f"{costs[number // 40 * 40]} to {costs[number // 40 * 40 + 39]}" for number in range(200)
    ]
    assert found["cost"].values.tolist() == costs
    assert (found["days"].groups.nunique(), found["days, each value"].groups.nunique()) == (5, 100)


def test_what_identifies_patients_is_not_offered_and_no_unknown_column_is_the_default():
    households = np.arange(200) // 4
    found = coloured(
        ssn=households,
        HomePhone=households,
        ADDRESS_1=households,
        nummer=range(123456000, 123456200),
        strasse=[f"Weg {number}" for number in range(200)],
        arm=households % 2,
    )
    assert list(found) == ["number of notes", "arm"]


def dots_of(page):
    return json.loads(re.search(r'id="dots">(.*?)</script>', page)[1])


def selected(site, **asked):
    return exported(site, "/map/selection.csv", **asked)["patient_id"].tolist()


def test_a_query_a_group_and_an_outline_select_those_who_fit_them_all(site, monkeypatch):
    dots = dots_of(get(site, "/map").text)
    left = {patient_id for patient_id, x in zip(dots["id"], dots["x"], strict=True) if x < 0.5}
    in_icu = set(IDS[:30:2])
    asked = {"colour": "usual ward", "group": "ICU", "outline": LEFT, "layout": dots["layout"]}
    assert selected(site, **asked) == sorted(left & in_icu) != []
    assert selected(site, q="NOT aortitis", **asked | {"group": MARKUP}) == sorted(left - in_icu - {"007"})
    assert "29 patients match" in shown(site, "/map", q="NOT aortitis")

    page = shown(site, "/map", q="aortitis", since="2024-04-01")
    assert "0 patients match from: 2024-04-01" in page
    assert "0 selected" in page

    monkeypatch.setattr(selection, "_MOST_DRAWN", 1)
    assert dots_of(get(site, "/map", q="aortitis").text)["id"] == [dots["id"][0], "007"]
    assert selected(site, **asked) == sorted(left & in_icu)

    for wrong, message in [
        ({"q": "(aortitis"}, "never closed"),
        ({"colour": "ssn"}, "cannot be coloured by ssn"),
        ({"outline": "0_0_nan_1_1_1"}, "damaged"),
        ({"outline": "0_0_1"}, "damaged"),
    ]:
        page = get(site, "/map", **asked | wrong).text
        assert message in page
        assert dots_of(page)["id"]
        assert "selection.csv" not in page
        assert get(site, "/map/selection.csv", **asked | wrong).status_code == 400


def test_an_erased_patient_leaves_the_map_and_an_earlier_outline_is_refused(site, out):
    before = dots_of(get(site, "/map").text)
    version = get(site, "/map/selection.json").json["version"]
    assert "Given20 Family20" in before["name"]
    longnote.erase(out=out, patient="020", confirm=True)
    page = get(site, "/map", outline=LEFT, layout=before["layout"]).text
    assert set(before["id"]) - set(dots_of(page)["id"]) == {"020"}
    assert "Given20" not in page
    assert "Draw it again" in page
    assert get(site, "/map/selection.json").json["version"] != version


def test_the_map_is_used_with_a_mouse_and_back_undoes_each_step(visit, address):
    page = visit(address)
    page.get_by_role("link", name="Map").click()
    page.wait_for_selector("[data-ready]")
    with page.expect_navigation():
        page.get_by_label("Colour by").select_option("usual ward")
    page.wait_for_selector("[data-ready]")
    expect(page.locator(".groups li")).to_have_text([f"{MARKUP} 15", "ICU 15"])
    dots = dots_of(page.content())
    box = page.locator("#plot").bounding_box()
    across = {
        name: box["x"] + (x + 0.02) / 1.04 * box["width"]
        for name, x in zip(dots["id"], dots["x"], strict=True)
    }
    down = box["y"] + (1.03 - dots["y"][dots["id"].index("003")]) / 1.06 * box["height"]
    page.mouse.move(across["003"], down)
    expect(page.get_by_role("tooltip")).to_have_text(f"Given3 Family3usual ward: {MARKUP}")

    page.get_by_role("button", name="Draw a selection").click()
    edge = round(np.mean(sorted(across.values())[14:16]))
    top, bottom = box["y"] + 2, box["y"] + box["height"] - 2
    page.mouse.move(edge, top)
    page.mouse.down()
    for corner in [(edge, bottom), (box["x"] + 2, bottom), (box["x"] + 2, top)]:
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    enclosed = sorted(name for name, x in across.items() if x < edge)
    assert downloaded(page, "Save")["patient_id"].tolist() == enclosed
    page.get_by_role("button", name="ICU").click()
    in_icu = [name for name in enclosed if int(name) % 2 == 0]
    expect(page.get_by_role("status")).to_contain_text(f"{len(in_icu)} selected")
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("15 selected")

    page.get_by_role("button", name="Zoom out").click()
    page.get_by_role("link", name="List").click()
    expect(page.locator("tbody tr")).to_have_count(15)
    page.get_by_role("link", name="Back to the map").click()
    page.wait_for_selector("[data-ready]")
    page.mouse.click(
        (across["003"] + box["x"] + box["width"] / 2) / 2, (down + box["y"] + box["height"] / 2) / 2
    )
    expect(page.get_by_role("heading", level=1)).to_have_text("Given3 Family3")

    page.evaluate("history.go(-5)")
    expect(page.get_by_label("Colour by")).to_have_value("sex")
    expect(page.locator("#panel h2")).to_contain_text("sex")
