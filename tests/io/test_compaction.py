"""Merging a store's parts loses and changes no vector, whatever else goes on."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import longnote
from longnote.corpus.parts import Corpus
from longnote.engine.encoding.plan import StoredCorpus
from longnote.io import compaction
from longnote.io.compaction import compact
from longnote.io.locks import exclusive
from longnote.io.storage import Location
from longnote.io.store import Store, VectorSet
from tests.support.kills import Killed, kill_at


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(compaction, "_FEWEST_SMALL", 4)
    monkeypatch.setattr(compaction, "_MOST_SOURCES", 3)


def filled(folder, parts=6):
    vector_set = Store(Location.parse(folder)).vector_set("notes", {})
    for number in range(parts):
        vector_set.put(pa.table({"text_hash": [f"{number}a", f"{number}b"], "value": [number, -number]}))
    return vector_set


def contents(vector_set):
    keys = vector_set.keys().read_all()
    return sorted(
        zip(keys["text_hash"].to_pylist(), vector_set.get(keys, ["value"])["value"].to_pylist(), strict=True)
    )


@pytest.mark.parametrize("is_remote", [False, pytest.param(True, marks=pytest.mark.cluster)])
def test_many_small_parts_become_few_and_a_few_are_left_alone(tmp_path, request, is_remote):
    vector_set = filled(request.getfixturevalue("bucket") if is_remote else tmp_path)
    before = contents(vector_set)
    compact(vector_set)
    merged = vector_set.parts()
    compact(vector_set)
    assert (len(merged), vector_set.parts(), contents(vector_set)) == (2, merged, before)


@pytest.mark.parametrize("step", range(12))
def test_a_kill_at_any_step_loses_nothing_and_the_next_run_leaves_no_duplicate(tmp_path, monkeypatch, step):
    vector_set = filled(tmp_path)
    before = contents(vector_set)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at(patch, step)
        compact(vector_set)
    assert sorted(set(contents(vector_set))) == before
    compact(vector_set)
    assert contents(vector_set) == before
    assert vector_set.folder.files() == vector_set.parts()


def test_a_second_writers_part_and_a_damaged_one_stay(tmp_path):
    vector_set = filled(tmp_path)
    before = contents(vector_set)
    (damaged := vector_set.folder / f"{'0' * 32}.parquet").write_bytes(b"cut short")

    def beside_a_writer(work, shared, groups):
        for group in groups:
            vector_set.put(pa.table({"text_hash": [f"z{len(vector_set.parts())}"], "value": [9]}))
            yield work(shared, group)

    compact(vector_set, beside_a_writer)
    assert (contents(vector_set)[:12], len(contents(vector_set)), damaged.exists()) == (before, 14, True)


def test_a_compaction_and_an_erasure_keep_each_other_out(tmp_path):
    vector_set = filled(tmp_path)
    with exclusive(vector_set.folder):
        compact(vector_set)
        with pytest.raises(longnote.InputError, match="Another run"):
            Store(Location.parse(tmp_path)).keep_only(set())
    assert len(vector_set.parts()) == 6


def test_a_listing_that_a_compaction_overtakes_still_finds_every_text(tmp_path, monkeypatch):
    vector_set, real = filled(tmp_path), VectorSet.parts
    before = contents(vector_set)

    def overtaken(self):
        listed = real(self)
        compact(self)
        return listed

    monkeypatch.setattr(VectorSet, "parts", overtaken)
    assert contents(vector_set) == before


def test_nights_keep_the_parts_few_and_a_reader_outlives_a_compaction(tiny_model, tmp_path):
    texts = [f"night {number}" for number in range(9)]
    for text in texts[:3]:
        longnote.embed(
            pd.DataFrame({"patient_id": [text], "text": [text]}),
            out=tmp_path,
            model=tiny_model(),
            append=True,
        )
    root = Location.parse(tmp_path)
    [vector_set] = Store(root / "store").vector_sets()
    reader = StoredCorpus.locate(Corpus(root / "corpus"), vector_set, root / "reader")
    expected, pieces = (
        pa.concat_tables(reader.read_all(["mean_of_cls"])),
        reader.read_all(["mean_of_cls"], rows=1),
    )
    first = next(pieces)
    for text in texts[3:]:
        longnote.embed(
            pd.DataFrame({"patient_id": [text], "text": [text]}),
            out=tmp_path,
            model=tiny_model(),
            append=True,
        )
        assert len(vector_set.parts()) < 4
    assert pa.concat_tables([first, *pieces]) == expected
    found = longnote.read_vectors(tmp_path)[1]
    np.testing.assert_allclose(
        found, longnote.Encoder(tiny_model()).encode_patients(texts, texts)[1], atol=1e-5
    )
