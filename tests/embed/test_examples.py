"""`embed --examples`, against a plain loop over the notes."""

import random
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import longnote
from longnote.corpus import parts
from tests.support.files import letter_notes, write_csv
from tests.support.reference import Reference
from tests.support.without_ray import without_ray

START = datetime(2024, 1, 1, 9)


def dated_notes():
    rng = random.Random(0)
    rows = letter_notes(40, 8)
    for row in rows:
        written = START + timedelta(days=rng.randrange(30))
        row["charttime"] = written
        row["storetime"] = written + timedelta(days=rng.choice([0, 0, 9]))
        row["encounter_id"] = rng.choice("ab")
        row["is_error"] = int(rng.random() < 0.15)
    return rows


def some_examples(notes):
    rng = random.Random(1)
    patients = [*sorted({row["patient_id"] for row in notes})[1:], "unknown"]
    rows = [
        {
            "patient_id": rng.choice(patients),
            "encounter_id": rng.choice(["a", None, None]),
            "prediction_time": START + timedelta(days=rng.randrange(-2, 28)),
        }
        for _ in range(60)
    ]
    return [*rows, rows[0]]


NOTES = dated_notes()
EXAMPLES = some_examples(NOTES)


def notes_of(example, days):
    earliest = example["prediction_time"] - timedelta(days=days or 1000)
    return [
        note
        for note in NOTES
        if note["patient_id"] == example["patient_id"]
        and example["encounter_id"] in (None, note["encounter_id"])
        and not note["is_error"]
        and note["storetime"] <= example["prediction_time"]
        and note["charttime"] >= earliest
    ]


@pytest.fixture
def embed(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_NOTES_PER_BUCKET", 10)
    notes = write_csv(tmp_path / "notes.csv", NOTES)

    def run(rows=EXAMPLES, **options):
        examples = write_csv(tmp_path / "examples.csv", rows)
        return longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), examples=examples, **options)

    with without_ray():
        yield run


@pytest.mark.parametrize("days", [None, 7])
def test_each_row_gets_the_vector_of_the_notes_known_by_then(embed, tiny_model, tmp_path, days):
    summary = embed(lookback_days=days)
    chosen = [notes_of(example, days) for example in EXAMPLES]
    used = {note["note_id"]: note["text"] for own in chosen for note in own}
    reference = Reference(tiny_model())
    of_notes = {note_id: np.asarray(reference.note(text)) for note_id, text in used.items()}

    ids, vectors = longnote.read_vectors(tmp_path / "out", level="examples")
    assert ids == [example["patient_id"] for example in EXAMPLES]
    for own, vector in zip(chosen, vectors, strict=True):
        rows = np.array([of_notes[note["note_id"]] for note in own])
        expected = np.r_[rows.mean(0), rows.max(0)] if own else np.full(len(vector), np.nan)
        np.testing.assert_allclose(vector, expected, atol=1e-4)

    table = pd.read_parquet(tmp_path / "out/embed/examples").sort_values("row")
    assert list(table) == ["row", "patient_id", "encounter_id", "prediction_time", "note_count", "vector"]
    assert table["note_count"].tolist() == list(map(len, chosen))
    assert table["prediction_time"].tolist() == [example["prediction_time"] for example in EXAMPLES]
    assert table["vector"].isna().sum() == chosen.count([]) == summary["examples_without_notes"] > 0
    assert (summary["notes_encoded"], summary["notes_unused"]) == (len(used), len(NOTES) - len(used))
    assert longnote.status(out=tmp_path / "out")["embed"]["state"] == "done"
    with pytest.raises(longnote.InputError, match="no patient vectors"):
        longnote.read_vectors(tmp_path / "out")


def test_a_dry_run_counts_only_the_notes_in_use_and_the_passages(embed):
    used = {note["note_id"] for example in EXAMPLES for note in notes_of(example, None)}
    planned = embed(dry_run=True, passages=True)
    done = embed(passages=True)
    assert planned["notes_left"] == len(used)
    assert planned["passage_tokens_left"] == done["passage_encoding"]["tokens_encoded"]
    assert done["passage_encoding"]["notes_encoded"] == len(NOTES)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({}, {"lookback_days": 5}, "the rows have none"),
        ({"seen": "2024-01-05"}, {}, "later notes would count"),
        ({"prediction_time": "2030-01-01"}, {"lookback_days": 5}, "No row has a note within"),
    ],
)
def test_rows_that_cannot_be_cut_off_are_refused(embed, row, options, message):
    with pytest.raises(longnote.InputError, match=message):
        embed([{"patient_id": NOTES[0]["patient_id"], **row}], **options)


def test_a_dataframe_keeps_its_order_whatever_its_index_and_erase_takes_every_result(
    embed, tiny_model, tmp_path
):
    embed()
    out = tmp_path / "out"
    expected = longnote.read_vectors(out, level="examples")
    backwards = pd.DataFrame(EXAMPLES).iloc[::-1]
    longnote.embed(out=out, model=tiny_model(), examples=backwards, passages=True)
    ids, vectors = longnote.read_vectors(out, level="examples")
    assert ids == expected[0][::-1]
    np.testing.assert_array_equal(vectors, expected[1][::-1])

    longnote.erase(patient=NOTES[0]["patient_id"], out=out, confirm=True)
    assert not list((out / "embed").rglob("*.parquet"))
    passages = pd.concat(map(pd.read_parquet, (out / "store/segments").rglob("*.parquet")))
    assert set(passages["text_hash"]) == set(pd.read_parquet(out / "corpus/notes")["text_hash"])
