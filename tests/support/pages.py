"""The corpus that the tests of `serve` show, and what a user does with its pages."""

import pandas as pd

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


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return pd.read_csv(download.value.path(), dtype=str, keep_default_na=False)
