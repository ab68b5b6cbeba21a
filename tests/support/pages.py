"""The corpus that the tests of `serve` show, and what a user does with its pages."""

import html
import io
import re

import pandas as pd

from longnote.app.folder import Folder
from longnote.app.settings import ServeSettings
from longnote.app.site import create_site
from tests.support.charts import chart_rows, moved

TOKEN, MARKUP = "the-token", "<script>alert(1)</script>"
MOVES = {"003-0": "020", "010-1": "005", "=1+1": "011"}
_ADDED = {"003-0": f"A 55-year-old male. {MARKUP}", "007-2": f"Young woman with aortitis. {MARKUP}"}

NOTES = [
    row
    | {
        "text": f"{row['text']} {_ADDED.get(row['note_id'], '')}",
        "chartdate": f"2024-0{int(row['note_id'][-1]) + 1}-15",
        "category": ["Nursing", "Radiology"][number % 2],
        "ward": ["ICU", MARKUP][int(row["patient_id"]) % 2],
    }
    for number, row in enumerate(
        moved([row | {"note_id": row["note_id"].replace("017-1", "=1+1")} for row in chart_rows(30)], MOVES)
    )
]
TEXTS = {row["note_id"]: row["text"] for row in NOTES}
PATIENTS = [
    {"patient_id": "003", "name": "Given3 Family3", "sex": "M", "birth_date": "1968-06-01"},
    {"patient_id": "020", "name": "Given20 Family20", "sex": "F", "birth_date": "1960-06-01"},
]


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def get(site, path, **asked):
    return site.test_client().get(path, query_string={"token": TOKEN} | asked)


def shown(site, path, **asked):
    """The words of a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", get(site, path, **asked).text)).split())


def exported(site, path, **asked):
    return pd.read_csv(io.BytesIO(get(site, path, **asked).data), dtype=str, keep_default_na=False)


def listed(site, **asked):
    """The ids of the notes on a page of the review list."""
    page = get(site, "/review", **asked).text
    return [html.unescape(note_id) for note_id in re.findall(r'class="id" title="([^"]*)"', page)]


def form_of(response, kind="decision"):
    """The address and the fields of the page's form of this class, as a browser would send them."""
    address, body = re.search(
        rf'<form class="\w+ {kind}".*?action="([^"]*)"(.*?)</form>', response.text, re.DOTALL
    ).groups()
    fields = re.findall(r'<(?:input[^>]* name="(\w+)"|button name="(seen)")[^>]* value="([^"]*)"', body)
    return html.unescape(address), {name or button: html.unescape(value) for name, button, value in fields}


def send(site, form, **typed):
    address, fields = form
    return site.test_client().post(address, data=fields | typed, follow_redirects=True)


def decide(site, note_id, decision="confirmed", **typed):
    form = form_of(get(site, "/review/alert", note=note_id))
    return send(site, form, decision=decision, **{"reviewer": "ab"} | typed)


def site_of(out, **settings):
    return create_site(Folder.open(ServeSettings.load(out=out, **settings)), TOKEN)


def downloaded(page, name, role="link"):
    with page.expect_download() as download:
        page.get_by_role(role, name=name).click()
    return pd.read_csv(download.value.path(), dtype=str, keep_default_na=False)
