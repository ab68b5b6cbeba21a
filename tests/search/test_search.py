import shutil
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
    first = longnote.Encoder(tiny_model(), encoder="native", prompt="doc: ", window=128, overflow="cut")
    expected = first.encode([text])[0]
    assert len(table) > 1
    np.testing.assert_allclose(
        table.sort_values("start")["vector"].iloc[0], expected / np.linalg.norm(expected), atol=2e-3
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
def test_a_quoted_phrase_must_occur_as_written(index, query, expected):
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
    assert "None of these passages holds: zebra." in shown.out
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
        (["search", "a", "--where", "bed=4"], "no kept column 'bed'. It has: ward"),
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
    monkeypatch.setattr(passages, "_NOTES_A_SHARD", 16)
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
    for name in ("passages", "charts"):
        table = lancedb.connect(out / "index").open_table(name)
        for version in table.list_versions():
            table.checkout(version["version"])
            assert set(table.to_pandas()["patient_id"]) == {row["patient_id"] for row in ROWS} - {"003"}
    assert patients(longnote.Index.open(out).search('"no fractures"')) == ["005"]
    assert longnote.index(out=out)["notes_added"] == 0
    longnote.erase(patient=sorted({row["patient_id"] for row in ROWS} - {"003"}), out=out, confirm=True)
    assert rows_of(out).empty


def test_the_vector_index_gives_the_hits_of_an_exhaustive_search(out, index, monkeypatch):
    monkeypatch.setattr(tables, "EXHAUSTIVE_UP_TO", 10)
    longnote.index(out=out)
    indexed = longnote.Index.open(out)
    assert any(each.index_type == "IvfSq" for each in indexed.retriever.passages.list_indices())
    assert patients(indexed.search("quartz", 2)) == patients(index.search("quartz", 2))
    assert len(indexed.search("zebra", 12, category="nursing")) == 12


@pytest.mark.slow
def test_vectors_that_are_too_alike_to_cluster_are_searched_without_an_index(tmp_path, caplog):
    made, count = tables.IndexTables(Location.parse(tmp_path)), 70_000
    rows = {
        "patient": range(count),
        "words": ["a"] * count,
        "vector": vector_column(np.ones((count, 8), "f4")),
    }
    made.database.create_table(tables.CHARTS, pa.table(rows))
    made.index(tables.CHARTS, "en")
    assert "too alike" in caplog.text
    assert {index.name for index in made.open(tables.CHARTS).list_indices()} == {"patient", "words"}


def test_patients_like_one_are_the_nearest_by_their_centred_mean_passage(index, built):
    table = lancedb.connect(built / "index").open_table("passages").to_pandas()
    means = pd.DataFrame(np.stack(table["vector"]).astype(float)).groupby(table["patient_id"]).mean()
    centred = (unit := means.div(np.linalg.norm(means, axis=1), axis=0)) - unit.mean()
    cosines = (
        centred @ centred.loc["004"] / np.linalg.norm(centred, axis=1) / np.linalg.norm(centred.loc["004"])
    )
    assert index.patients_like("004", 3).to_dict() == pytest.approx(
        cosines.drop("004").nlargest(3).to_dict(), abs=0.02
    )
    assert index.patients_like("nobody").empty


@pytest.mark.slow
def test_tasks_build_an_index_in_an_object_store(shared_ray, bucket, out, tiny_model, monkeypatch):
    monkeypatch.setattr(passages, "_NOTES_A_SHARD", 24)
    remote = {"out": s3.with_keys(f"{bucket}/run"), "store": out / "store"}
    summary = longnote.index(pd.DataFrame(ROWS), model=tiny_model(), prompt="doc: ", **remote)
    assert summary["passages"] == len(rows_of(out))
    longnote.erase(patient="005", confirm=True, **remote)
    assert patients(longnote.Index.open(remote["out"]).search('"no fractures"')) == ["003"]
