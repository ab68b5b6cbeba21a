import os
import shutil
import subprocess
import sys
from datetime import date

import lancedb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import longnote
from longnote.encoders.segments import Segmenter
from longnote.io.storage import Location
from longnote.schema import vector_column
from longnote.tasks.search import passages, tables
from longnote.tasks.search.neighbours import StoredVectors
from longnote.tasks.search.retrieval import Retriever
from tests.support import s3
from tests.support.charts import chart_rows
from tests.support.files import write_csv
from tests.support.models import FAMILIES, recipe_for, sentence_of

SPECIAL = {
    "003-1": "Échographie: a young woman with aortitis. No fractures seen.",
    "004-0": "A young woman, and another young woman. The fracture is seen, no doubt.",
    "004-2": "Quartz dust at work; it's 100% \\ certain.",
    "005-3": "Quartz watch. No fractures seen",
}
ROWS = [
    row
    | {
        "text": f"{row['text']} {SPECIAL.get(row['note_id'], '')}",
        "chartdate": f"2024-0{int(row['note_id'][-1]) + 1}-15",
        "category": ["Nursing", "Radiology"][number % 2],
        "ward": "St. John's" if row["patient_id"] == "004" else "ICU",
    }
    for number, row in enumerate(chart_rows(12))
]


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiny_model):
    out = tmp_path_factory.mktemp("indexed") / "run"
    longnote.index(pd.DataFrame(ROWS), out=out, model=tiny_model(), keep_column="ward", prompt="doc: ")
    return out


@pytest.fixture(scope="module")
def index(built):
    return longnote.Index.open(built)


@pytest.fixture
def out(built, tmp_path):
    return shutil.copytree(built, tmp_path / "run")


def rows_of(out, name="passages"):
    table = lancedb.connect(out / "index").open_table(name).to_pandas()
    return table.drop(columns="vector").sort_values(
        list(table.columns.intersection(["key", "start"])), ignore_index=True
    )


def patients(hits):
    return hits["patient_id"].tolist()


@pytest.mark.parametrize("family", [*FAMILIES[:3], "qwen3"])
@pytest.mark.parametrize("tokens", [1, 14, 15, 16, 17, 61])
def test_a_span_holds_the_tokens_of_its_window(tiny_model, family, tokens):
    segmenter, text = (
        Segmenter(recipe_for(tiny_model(family), "native", window=16, stride=9)),
        sentence_of(tokens),
    )
    cut, spans = segmenter([text]), segmenter.spans(text)
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    for (start, end), window in zip(spans, cut.sequence, strict=True):
        letters = [
            token.lstrip("▁Ġ") for token in segmenter.tokenizer.convert_ids_to_tokens(cut.distinct[window])
        ]
        assert text[start:end].split()[-len(letters) :] == letters


def test_a_passage_has_the_vector_of_its_text_with_the_prompt(built, tiny_model):
    table = lancedb.connect(built / "index").open_table("passages").to_pandas().query("note_id == '003-1'")
    text = next(row["text"] for row in ROWS if row["note_id"] == "003-1")
    encoder = longnote.Encoder(tiny_model(), encoder="native", prompt="doc: ")
    expected = encoder.encode([text[row.start : row.end] for row in table.itertuples()])
    assert len(table) > 1
    np.testing.assert_allclose(
        np.stack(table["vector"]), expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=2e-3
    )


def test_the_rare_word_wins_and_the_hit_says_where(index):
    hits = index.search("young women with AORTITIS", hits=5)
    assert (patients(hits)[:2], hits["rank"].tolist()) == (["003", "004"], [1, 2, 3, 4, 5])
    assert hits["patient_id"].is_unique and hits["score"].is_monotonic_decreasing
    assert hits["has_query_word"].tolist() == [True, True, False, False, False]
    best, texts = hits.iloc[0], {row["note_id"]: row["text"] for row in ROWS}
    assert (best["note_id"], best["note_date"], best["category"]) == ("003-1", date(2024, 2, 15), "Radiology")
    assert "aortitis" in best["passage"]
    assert hits["passage"].tolist() == [texts[hit.note_id][hit.start : hit.end] for hit in hits.itertuples()]
    assert patients(index.search("echographie", 1)) == ["003"]
    assert len(index.search("anything", hits=100)) == 12


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('"no fractures"', {"003", "005"}),
        ("“fracture is seen” aortitis", {"004"}),
        ('"fractures no"', set()),
        ('"young woman" "quartz dust"', {"004"}),  # in two notes
        ('"aortitis" "quartz"', set()),
    ],
)
def test_a_quoted_phrase_must_occur(index, query, expected):
    assert set(patients(index.search(query))) == expected


@pytest.mark.parametrize(
    ("filters", "condition"),
    [
        ({"since": "2024-02-15", "until": date(2024, 3, 15)}, "'2024-02' < chartdate < '2024-04'"),
        (
            {"category": " radiology", "patient": ["004", "007"]},
            "category == 'Radiology' and patient_id in ['004', '007']",
        ),
        ({"where": "Ward=st. john's"}, "ward != 'ICU'"),
        (
            {"where": ["ward=ICU", "ward=x') OR true --"], "until": "2024-01-31"},
            "ward == 'ICU' and chartdate < '2024-02'",
        ),
        ({"since": "2030-01-01"}, "chartdate > '2030'"),
    ],
)
def test_filters_leave_exactly_the_patients_who_have_such_a_note(index, filters, condition):
    hits, allowed = index.search("quartz fractures", hits=20, **filters), pd.DataFrame(ROWS).query(condition)
    assert set(hits["note_id"]) <= set(allowed["note_id"])
    assert set(hits["patient_id"]) == set(allowed["patient_id"])


def test_one_chart_full_of_copies_hides_nobody(tmp_path, tiny_model):
    copies = [{"patient_id": "long", "text": f"aortitis aortitis day {day}"} for day in range(150)]
    longnote.index(
        pd.DataFrame([*copies, {"patient_id": "short", "text": "aortitis was ruled out at last"}]),
        out=tmp_path,
        model=tiny_model(),
    )
    assert patients(longnote.Index.open(tmp_path).search('"aortitis"')) == ["long", "short"]


def test_the_command_prints_hits_and_says_which_words_it_missed(built, cli):
    shown = cli("search", "aortitis zebra", "--hits", 1, "--out", built)
    assert "1. Patient 003 (note 003-1, 2024-02-15, Radiology)" in shown.out
    assert "No note in the index holds: zebra." in shown.out
    assert "zebra" not in shown.err
    assert "No hit holds any word" in cli("search", "zebra", "--out", built).out
    assert "No note matches" in cli("search", '"zebra"', "--out", built).out


def test_a_table_of_queries_gives_a_file_without_text(out, cli, index):
    queries = [
        {"query_id": "007", "text": "aortitis"},
        {"query_id": "b", "text": '"zebra"'},
        {"query_id": "c", "text": "quartz"},
    ]
    result = cli("search", "--queries", write_csv(out.parent / "q.csv", queries), "--hits", 2, "--out", out)
    hits = pd.read_parquet(out / "search/hits.parquet")
    assert hits["query_id"].tolist() == ["007", "007", "c", "c"]
    pd.testing.assert_frame_equal(hits.iloc[:2, 1:], index.search("aortitis", 2).iloc[:, 1:-1])
    assert "no hit holds any of their words: b." in result.err
    assert "aortitis" not in result.err + (out / "search/summary.json").read_text()


def test_mistakes_are_named(out, cli, tiny_model):
    blank = write_csv(
        out.parent / "blank.csv", [{"query_id": "1", "text": "a"}, {"query_id": "2", "text": " "}]
    )
    for arguments, message in [
        (["search"], "Give either a QUERY"),
        (["search", "?"], "holds no word"),
        (["search", "a (b"], "character 3: this bracket is never closed"),
        (["search", "NOT a"], "only excludes"),
        (["search", "a", "--where", "bed=4"], "no kept column 'bed'. They have: ward"),
        (["search", "a", "--since", "15/01/2024"], "valid date"),
        (["search", "a", "--model", tiny_model(seed=1)], "other weights"),
        (["search", "--queries", blank], "row 2"),
        (["index", "--unit", "sentence"], "Leave out --unit"),
    ]:
        result = cli(*arguments, "--out", out)
        assert (result.code, message in result.err) == (2, True), result.err
    assert "Run `longnote index" in cli("search", "a", "--out", out.parent).err


def test_an_update_writes_only_what_changed_and_equals_a_fresh_index(out, tmp_path, tiny_model):
    changes = {
        "000-0": {"text": "sarcoidosis"},
        "001-0": {"patient_id": "002"},
        "003-1": {"is_error": True},
        "006-0": {"ward": "ER"},
    }
    notes = pd.DataFrame([row | changes.get(row["note_id"], {}) for row in ROWS])
    serving, options = longnote.Index.open(out), {"keep_column": "ward"}
    summary = longnote.index(notes, out=out, **options)
    assert [summary[f"notes_{what}"] for what in ("encoded", "added", "removed")] == [1, 3, 4]
    longnote.index(notes, out=tmp_path / "fresh", model=tiny_model(), prompt="doc: ", **options)
    for name in ("passages", "charts"):
        pd.testing.assert_frame_equal(rows_of(out, name), rows_of(tmp_path / "fresh", name))
    assert patients(serving.search('"sarcoidosis"')) == ["000"]
    assert serving.search('"aortitis"').empty
    assert longnote.index(out=out)["notes_added"] == 0
    assert longnote.index(out=out, window=64)["notes_added"] == len(ROWS) - 1


def test_a_build_that_dies_resumes(built, tmp_path, tiny_model, monkeypatch):
    monkeypatch.setattr(passages, "NOTES_A_SHARD", 16)
    add, calls = tables.IndexTables.add, iter(range(3))
    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        dying.setattr(
            tables.IndexTables,
            "add",
            lambda *given: add(*given) if next(calls, None) is not None else interrupt(),
        )
        longnote.index(
            pd.DataFrame(ROWS), out=tmp_path, model=tiny_model(), keep_column="ward", prompt="doc: "
        )
    with pytest.raises(longnote.InputError, match="no finished index"):
        longnote.Index.open(tmp_path)
    summary = longnote.index(out=tmp_path)
    assert (summary["notes_encoded"], summary["notes_added"]) == (0, 16)
    for name in ("passages", "charts"):
        pd.testing.assert_frame_equal(rows_of(tmp_path, name), rows_of(built, name))


def interrupt():
    raise KeyboardInterrupt


def test_erase_leaves_the_patient_in_no_version_and_no_file(out):
    longnote.index(pd.DataFrame([ROWS[13] | {"text": "an edit"}]), out=out, append=True, keep_column="ward")
    before = {
        path for path in (out / "index").glob("*.lance/**/*") if path.is_file() and path.suffix != ".json"
    }
    assert longnote.erase(patient="003", out=out, confirm=True)["rewritten"] == [str(out / "index")]
    assert before and not any(path.exists() for path in before)
    for name in ("passages", "charts", "vectors"):
        table = lancedb.connect(out / "index").open_table(name)
        for version in table.list_versions():
            table.checkout(version["version"])
            assert set(table.to_pandas()["patient_id"]) == {row["patient_id"] for row in ROWS} - {"003"}
    assert patients(longnote.Index.open(out).search('"no fractures"')) == ["005"]
    assert longnote.index(out=out)["notes_added"] == 0
    longnote.erase(patient=sorted({row["patient_id"] for row in ROWS} - {"003"}), out=out, confirm=True)
    assert rows_of(out).empty
    assert not {"vectors.lance", "topics"} & {path.name for path in (out / "index").iterdir()}


def passages_with(vectors, folder):
    """An indexed table of passages that differ only in their patient and their vector."""
    made = tables.IndexTables(Location.parse(folder))
    same = {"terms": "a", "text": "a", "note_date": date(2024, 1, 1), "labels": [1]}
    rows = {name: [value] * len(vectors) for name, value in same.items()}
    rows |= {"patient": range(len(vectors)), "vector": vector_column(vectors)}
    made.database.create_table(tables.PASSAGES, pa.table(rows))
    made.index(tables.PASSAGES, "en")
    return made.open(tables.PASSAGES)


def test_the_vector_index_finds_the_nearest_vectors(tmp_path, monkeypatch):
    """The queries have no words, which would find the same hits whatever the vector index did."""
    monkeypatch.setattr(tables, "EXHAUSTIVE_UP_TO", 1000)
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(150, 16))
    points = topics[rng.integers(150, size=3020)] + 0.2 * rng.normal(size=(3020, 16))
    queries, vectors = np.split((points / np.linalg.norm(points, axis=1, keepdims=True)).astype("f4"), [20])
    table = passages_with(vectors, tmp_path)
    assert "ANNSubIndex" in table.search(queries[0], "vector").distance_type("cosine").explain_plan()

    # The few rows that a narrow filter leaves lie far from the query, in any partition.
    for among, least in ((np.arange(3000), 0.9), (np.arange(30), 1)):
        shares = []
        for query in queries:
            found = Retriever(table, table).nearest_passages(
                query, [f"patient < {len(among)}"], 10, ["patient"]
            )
            exact = np.argsort(-vectors[among] @ query)[:10]
            shares.append(np.isin(exact, found["patient"]).mean())
        assert np.mean(shares) >= least


def test_importing_lancedb_leaves_the_environment_as_it_was():
    program = "import os, longnote.tasks.search.terms; print(os.environ.get('LANCEDB_LOG'))"
    environment = {name: value for name, value in os.environ.items() if name != "LANCEDB_LOG"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "None\n"


def edited(changes, without=()):
    return pd.DataFrame(
        [row | changes.get(row["note_id"], {}) for row in ROWS if row["note_id"] not in without]
    )


def ingest_again(out, notes, keep_column="ward"):
    longnote.ingest(notes, out=out, keep_column=keep_column, replace=True)


def test_a_selection_removes_nothing_from_the_index(out, built):
    summary = longnote.index(out=out, category="radiology")
    assert (summary["notes_added"], summary["notes_removed"]) == (0, 0)
    for name in ("passages", "charts"):
        pd.testing.assert_frame_equal(rows_of(out, name), rows_of(built, name))
    assert longnote.status(out=out)["index"]["state"] == "done"

    new = [
        {"note_id": kind, "patient_id": "000", "text": "zebra", "category": kind, "ward": "ICU"}
        for kind in ("Nursing", "Radiology")
    ]
    longnote.ingest(pd.DataFrame(new), out=out, append=True)
    longnote.index(out=out, category="Radiology")
    assert set(rows_of(out)["note_id"]) == {*rows_of(built)["note_id"], "Radiology"}
    assert longnote.status(out=out)["index"]["state"] == "stale"
    with pytest.raises(longnote.InputError, match="1 notes are new"):
        longnote.Index.open(out).search("zebra")
    longnote.index(out=out, category="Nursing")
    assert longnote.status(out=out)["index"]["state"] == "done"


def test_an_index_of_one_category_answers_whatever_the_others_do(tmp_path, tiny_model):
    longnote.ingest(pd.DataFrame(ROWS), out=tmp_path)
    longnote.index(out=tmp_path, model=tiny_model(), category="Radiology")
    assert set(rows_of(tmp_path)["category"]) == {"Radiology"}
    longnote.ingest(pd.DataFrame([ROWS[0] | {"note_id": "new"}]), out=tmp_path, append=True)
    assert patients(longnote.Index.open(tmp_path).search('"quartz"')) == ["005"]


@pytest.mark.parametrize(
    "change",
    [
        {"text": "an edit"},
        {"text": ROWS[13]["text"] + " More."},
        {"patient_id": "002"},
        {"chartdate": "2020-01-01"},
    ],
)
def test_a_note_that_has_changed_is_never_shown_as_it_was(out, change):
    strict, lenient = longnote.Index.open(out), longnote.Index.open(out, allow_stale=True)
    assert patients(strict.search('"aortitis"')) == ["003"]
    ingest_again(out, edited({"003-1": change}))
    with pytest.raises(longnote.InputError, match=r"1 notes are new or have changed.*allow_stale=True"):
        strict.search("aortitis")
    assert lenient.search('"aortitis"').empty
    assert "003-1" not in set(lenient.search("aortitis", 12)["note_id"])


def test_notes_that_were_flagged_or_dropped_leave_every_answer_at_once(out):
    ingest_again(out, edited({"003-1": {"is_error": True}}, without=[f"005-{number}" for number in range(4)]))
    index = longnote.Index.open(out)
    assert index.search('"no fractures"').empty
    assert index.search('"young woman" "aortitis"', patient="003").empty
    hits = index.search("quartz aortitis", 12)
    assert (len(hits), patients(hits)[0]) == (11, "004")
    assert "003-1" not in set(hits["note_id"])
    assert "005" not in {*patients(hits), *index.patients_like("004", 12).index}


def test_erase_after_other_columns_were_kept_takes_out_that_patient_alone(out, built):
    ingest_again(out, edited({"000-0": {"chartdate": "2020-01-01"}}).assign(author="ab"), "author")
    longnote.erase(patient="003", out=out, confirm=True)
    for name in ("passages", "charts"):
        others = rows_of(built, name).query("patient_id != '003'").reset_index(drop=True)
        pd.testing.assert_frame_equal(rows_of(out, name), others)
    index = longnote.Index.open(out, allow_stale=True)
    assert patients(index.search('"no fractures"', category="Radiology")) == ["005"]
    with pytest.raises(longnote.InputError, match="kept columns have changed"):
        index.search("quartz", where="ward=ICU")


def test_erase_takes_a_note_that_has_since_moved_out_of_the_chart_that_held_it(out, tmp_path, tiny_model):
    ingest_again(out, edited({"003-1": {"patient_id": "002"}}))
    longnote.erase(patient="002", out=out, confirm=True)
    fresh = tmp_path / "fresh"
    remaining = edited({}, without=["003-1"]).query("patient_id != '002'").reset_index(drop=True)
    longnote.index(remaining, out=fresh, model=tiny_model(), prompt="doc: ", keep_column="ward")
    for name in ("passages", "charts"):
        pd.testing.assert_frame_equal(rows_of(out, name), rows_of(fresh, name))
    found, expected = (
        StoredVectors(longnote.Index.open(each).tables).of_patients(["003"])[1] for each in (out, fresh)
    )
    np.testing.assert_allclose(found, expected, atol=0.03)


@pytest.mark.slow
def test_vectors_that_are_too_alike_to_cluster_are_searched_without_an_index(tmp_path, caplog):
    caplog.set_level("INFO", "longnote")
    table = passages_with(np.ones((70_000, 8), "f4"), tmp_path)
    assert "too alike" in caplog.text
    assert {index.name for index in table.list_indices()} == {
        "patient",
        "terms",
        "text",
        "note_date",
        "labels",
    }


@pytest.mark.slow
def test_tasks_build_an_index_in_an_object_store(shared_ray, bucket, out, tiny_model, monkeypatch):
    monkeypatch.setattr(passages, "NOTES_A_SHARD", 24)
    for module in ("similar", "vectors"):
        monkeypatch.setattr(f"longnote.tasks.search.{module}.CHARTS_A_SHARD", 6)
    remote = {"out": s3.with_keys(f"{bucket}/run"), "store": out / "store"}
    summary = longnote.index(pd.DataFrame(ROWS), model=tiny_model(), prompt="doc: ", **remote)
    assert summary["passages"] == len(rows_of(out))
    longnote.similar(all=True, duplicates=False, **remote)
    found = (Location.parse(remote["out"]) / "similar/neighbours.parquet").read_table().to_pandas()
    scores = found.set_index(["patient_id", "neighbour_id"])["score"]
    assert len(scores) == 12 * 10
    assert scores["004"].to_dict() == pytest.approx(
        longnote.Index.open(out).patients_like("004").to_dict(), abs=0.01
    )
    longnote.erase(patient="005", confirm=True, **remote)
    assert patients(longnote.Index.open(remote["out"]).search('"no fractures"')) == ["003"]


def test_a_note_is_found_on_the_day_that_was_written(tmp_path, tiny_model):
    notes = pd.DataFrame(
        {"patient_id": ["a"], "charttime": "2021-03-25T08:00:00+10:00", "text": "Knee pain."}
    )
    longnote.index(notes, out=tmp_path, model=tiny_model())
    index = longnote.Index.open(tmp_path)
    assert patients(index.search("knee", since="2021-03-25")) == ["a"]
    assert index.search("knee", until="2021-03-24").empty
