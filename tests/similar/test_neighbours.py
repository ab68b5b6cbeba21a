from functools import partialmethod

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import longnote
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.inputs.notes import Notes
from longnote.matcher.vectors.semantic import Basis
from longnote.tasks.similar.duplicates import duplicate_charts
from tests.support.charts import chart_rows, judged, note_of


def test_neighbours_are_the_nearest_others_in_order_however_the_corpus_is_cut(
    tiny_model, tmp_path, monkeypatch
):
    rows = [*chart_rows(48, notes=1), {"note_id": "t", "patient_id": "twin", "text": note_of(0, 0)}]
    monkeypatch.setattr(NoteTable, "blocks", partialmethod(NoteTable.blocks, most=15))
    options = {"out": tmp_path, "model": tiny_model(), "neighbours": 3}
    longnote.similar(pd.DataFrame(rows), all=True, duplicates=False, **options)
    found = pd.read_parquet(tmp_path / "similar/neighbours.parquet").sort_values(["patient_id", "rank"])

    texts = [row["text"] for row in rows]
    notes = Notes.read(texts, longnote.Encoder(tiny_model(), encoder="bert_te", pooling="avg").encode(texts))
    cosines = cosine_similarity(Basis.fit(notes, 128)(notes)) - 9 * np.eye(49)
    assert found["score"].to_numpy() == pytest.approx(-np.sort(-cosines)[:, :3].ravel(), abs=1e-3)
    assert found["rank"].tolist() == [1, 2, 3] * 49
    nearest = found.groupby("patient_id")["neighbour_id"].agg(list)
    assert (nearest["000"][0], nearest["twin"][0]) == ("twin", "000")
    assert [row["neighbour_id"] for row in longnote.similar(patient="040", **options)["nearest"]] == nearest[
        "040"
    ]


def test_a_copy_in_another_block_marks_one_person(tiny_model, tmp_path, monkeypatch):
    rows = [
        *chart_rows(48, notes=1),
        {"note_id": "t", "patient_id": "twin", "text": note_of(0, 0) + " again"},
    ]
    monkeypatch.setattr(NoteTable, "blocks", partialmethod(NoteTable.blocks, most=15))
    summary = longnote.similar(pd.DataFrame(rows), all=True, out=tmp_path, model=tiny_model())
    assert summary["duplicates_by_copies_only"]
    assert pairs_of(pd.read_csv(tmp_path / "similar/duplicates.csv", dtype=str)) == {
        frozenset(["000", "twin"])
    }


def test_a_selection_chooses_the_notes_that_are_compared_and_removes_none(tiny_model, tmp_path):
    notes = pd.DataFrame(chart_rows(12, notes=1)).assign(category=["Nursing", "Radiology"] * 6)
    options = {"out": tmp_path, "model": tiny_model(), "patient": "001", "neighbours": 20}
    longnote.similar(notes, **options)
    nearest = longnote.similar(category="Radiology", **options)["nearest"]
    assert {row["neighbour_id"] for row in nearest} == {"003", "005", "007", "009", "011"}
    again = longnote.similar(**options)
    assert (len(again["nearest"]), again["notes_encoded"]) == (11, 0)


def pairs_of(table):
    return {frozenset(pair) for pair in zip(table["patient_id"], table["other_patient_id"], strict=True)}


def test_a_split_chart_and_a_copied_one_are_one_person_and_boilerplate_is_not():
    rows = chart_rows(60)
    rows += [{"note_id": f"s{n}", "patient_id": "split", "text": note_of(7, n)} for n in (8, 9)]
    rows += [row | {"note_id": f"c{i}", "patient_id": "copied"} for i, row in enumerate(rows[:4])]
    rows += [{"note_id": f"b{i}", "patient_id": f"b{i}", "text": "See the scanned form."} for i in range(6)]
    note_table, matcher, scored = judged(rows)
    expected = {frozenset(["007", "split"]), frozenset(["000", "copied"])}
    assert pairs_of(duplicate_charts(note_table, scored, matcher)) == expected
