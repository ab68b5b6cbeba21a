import shutil
import subprocess
import sys
from functools import partialmethod

import lancedb
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

import longnote
from longnote.engine.matching.duplicates import duplicate_charts
from longnote.io.storage import Location
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.inputs.terms import count_terms
from longnote.schema import normalised
from longnote.tasks.search import similar, vectors
from longnote.tasks.search.neighbours import ChartVectors, nearest
from longnote.tasks.search.tables import IndexTables
from tests.support.charts import chart_rows, judged, moved, note_of
from tests.support.files import snapshot

ROWS = [*chart_rows(48, notes=1), {"note_id": "t", "patient_id": "twin", "text": note_of(0, 0)}]


@pytest.fixture(scope="module")
def asked(tmp_path_factory, tiny_model):
    """A folder that had neither an index nor an audit, and the neighbours of all its patients."""
    out = tmp_path_factory.mktemp("similar") / "run"
    with pytest.MonkeyPatch.context() as patch:
        for module in (similar, vectors):
            patch.setattr(module, "CHARTS_A_SHARD", 15)
        longnote.similar(
            pd.DataFrame(ROWS), all=True, duplicates=False, neighbours=3, out=out, model=tiny_model()
        )
    return out


@pytest.fixture
def out(asked, tmp_path):
    return shutil.copytree(asked, tmp_path / "run")


def vectors_in(out):
    table = lancedb.connect(out / "index").open_table("vectors").to_pandas()
    return pd.DataFrame(np.stack(table["vector"]).astype(float), table["patient_id"]).sort_index()


def scores_of(summary):
    return {row["neighbour_id"]: row["score"] for row in summary["nearest"]}


@pytest.mark.parametrize("count", [1, 7, 100])
def test_the_search_equals_scikit_learns_however_the_charts_are_cut(count):
    points = normalised(np.random.default_rng(0).normal(size=(40, 8)).astype("f4"))
    ids = np.arange(40).astype(str)
    batches = [ChartVectors(list(ids[rows]), points[rows]) for rows in np.split(np.arange(40), [1, 4, 25])]
    found = nearest(ChartVectors(list(ids), points), batches, count)
    distances, others = NearestNeighbors(metric="cosine").fit(points).kneighbors(n_neighbors=min(count, 39))
    assert found["patient_id"].tolist() == ids.repeat(min(count, 39)).tolist()
    assert found["neighbour_id"].tolist() == ids[others.ravel()].tolist()
    assert found["score"].to_numpy() == pytest.approx(1 - distances.ravel(), abs=1e-5)


def test_all_one_a_text_and_the_index_give_the_same_neighbours(out):
    found = pd.read_parquet(out / "similar/neighbours.parquet").sort_values(["patient_id", "rank"])
    distances = NearestNeighbors(metric="cosine").fit(vectors_in(out)).kneighbors(n_neighbors=3)[0]
    assert found["score"].to_numpy() == pytest.approx(1 - distances.ravel(), abs=1e-4)
    assert found["rank"].tolist() == [1, 2, 3] * 49
    scores = found.set_index(["patient_id", "neighbour_id"])["score"]
    assert (scores["000"].idxmax(), scores["twin"].idxmax()) == ("twin", "000")

    expected = scores["040"].to_dict()
    assert scores_of(longnote.similar(patient="040", neighbours=3, out=out)) == pytest.approx(
        expected, abs=1e-5
    )
    index = longnote.Index.open(out)
    assert index.patients_like("040", 3).to_dict() == pytest.approx(expected, abs=1e-5)
    assert index.patients_like("nobody").empty
    of_text = scores_of(longnote.similar(text=note_of(40, 0), neighbours=4, out=out))
    assert of_text == pytest.approx({"040": 1, **expected}, abs=0.02)
    assert pd.read_parquet(out / "similar/neighbours.parquet")["patient_id"].isna().all()


def test_a_second_question_changes_no_index_and_imports_neither_torch_nor_ray(out):
    before = snapshot(out / "index")
    program = (
        "import sys, longnote; longnote.similar(patient='040', out=sys.argv[1]);"
        "print(sorted({'torch', 'ray'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, out], text=True) == "[]\n"
    assert snapshot(out / "index") == before


def test_a_question_with_another_window_leaves_the_index_as_it_is(out):
    before = snapshot(out / "index")
    assert next(iter(scores_of(longnote.similar(patient="000", window=32, out=out)))) == "twin"
    assert snapshot(out / "index") == before


def test_a_few_new_notes_change_only_their_vectors_and_many_change_the_topics(out, tmp_path, tiny_model):
    before = vectors_in(out)
    few = [
        {"note_id": "a", "patient_id": "new", "text": note_of(5, 0)},
        {"note_id": "b", "patient_id": "009", "text": note_of(9, 1)},
    ]
    summary = longnote.similar(pd.DataFrame(few), append=True, patient="new", out=out)
    assert (summary["notes_encoded"], scores_of(summary)["005"]) == (1, pytest.approx(1, abs=1e-3))
    assert '"new"' not in (out / "index/summary.json").read_text()
    assert longnote.status(out=out)["index"]["state"] == "done"
    is_same = (vectors_in(out).drop("new") == before).all(axis=1)
    assert is_same.index[~is_same].tolist() == ["009"]

    many = chart_rows(70, notes=1)[48:]
    longnote.index(pd.DataFrame(many), append=True, out=out)
    longnote.index(pd.DataFrame([*ROWS, *few, *many]), out=tmp_path / "fresh", model=tiny_model())
    assert_same_cosines(out, tmp_path / "fresh")


def assert_same_cosines(out, other):
    found, expected = vectors_in(out), vectors_in(other)
    pd.testing.assert_frame_equal(found @ found.T, expected @ expected.T, atol=0.02)


def test_erase_leaves_the_topics_and_vectors_of_a_corpus_that_never_held_the_patient(tmp_path, tiny_model):
    """A stem needs four charts to count, and this one is left with three."""
    rows = [row | {"text": row["text"] + " zebra" * (number < 4)} for number, row in enumerate(ROWS)]
    out, fresh = tmp_path / "run", tmp_path / "fresh"
    longnote.index(pd.DataFrame(rows), out=out, model=tiny_model())
    longnote.index(pd.DataFrame(rows).query("patient_id != '002'"), out=fresh, model=tiny_model())
    tables = IndexTables(Location.parse(out / "index"))
    (zebra,) = count_terms(["zebra"], "stems").indices
    assert zebra in vectors.ChartSpace.load(tables).basis.stems

    longnote.erase(patient="002", out=out, confirm=True)
    assert zebra not in vectors.ChartSpace.load(tables).basis.stems
    assert_same_cosines(out, fresh)


def test_vectors_of_other_topics_than_the_saved_ones_are_made_again(out):
    """As a run leaves them that is killed between saving the one and the other."""
    tables = IndexTables(Location.parse(out / "index"))
    space = vectors.ChartSpace.load(tables)
    space.basis.centre[:] += 1
    space.save(tables)
    assert scores_of(longnote.similar(text=note_of(40, 0), out=out))["040"] == pytest.approx(1, abs=0.02)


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


def test_the_pairs_are_the_audits_while_it_covers_the_corpus(tiny_model, tmp_path, monkeypatch):
    def pairs_in(command):
        return pairs_of(pd.read_csv(tmp_path / command / "duplicates.csv", dtype=str))

    def second_id(patient):
        return [
            {"note_id": f"s{patient}{n}", "patient_id": f"s{patient}", "text": note_of(patient, n)}
            for n in (8, 9)
        ]

    longnote.audit(pd.DataFrame(chart_rows(48) + second_id(7)), out=tmp_path, model=tiny_model())
    with monkeypatch.context() as patch:
        patch.delattr(similar, "check_for_duplicates")
        assert longnote.similar(all=True, out=tmp_path, model=tiny_model())["duplicate_pairs"] == 1
    assert pairs_in("audit") == pairs_in("similar") == {frozenset(["007", "s7"])}

    longnote.audit(pd.DataFrame(second_id(8)), append=True, fitted=tmp_path / "audit/model", out=tmp_path)
    assert not (tmp_path / "audit/duplicates.csv").exists()
    longnote.similar(all=True, out=tmp_path)
    assert pairs_in("similar") == {frozenset(["007", "s7"]), frozenset(["008", "s8"])}


def test_with_a_fitted_matcher_and_its_model_a_split_chart_and_the_same_disease_are_found(
    tiny_model, tmp_path
):
    """The model is random, so only the topics can tell the disease."""
    rows = chart_rows(50)
    longnote.audit(pd.DataFrame(rows), out=tmp_path, model=tiny_model())
    split = pd.DataFrame(moved(rows, {"009-0": "again", "009-1": "again"}))
    longnote.similar(split, all=True, fitted=tmp_path / "audit/model", out=tmp_path)
    found = pd.read_parquet(tmp_path / "similar/neighbours.parquet")
    assert list(found.columns) == ["patient_id", "rank", "neighbour_id", "score"]
    assert len(found) == 51 * 10
    pairs = pd.read_csv(tmp_path / "similar/duplicates.csv", dtype=str)
    assert pairs.iloc[:, :2].to_numpy().tolist() == [["009", "again"]]

    def diseases_near(count, **question):
        summary = longnote.similar(pd.DataFrame(rows), neighbours=count, out=tmp_path, **question)
        return {int(patient_id) % 12 for patient_id in scores_of(summary)}

    assert diseases_near(3, patient="007") == {7}
    assert diseases_near(2, text=note_of(13, 9)) == {1}
    for command in ("similar", "index"):
        assert note_of(13, 9) not in (tmp_path / command / "summary.json").read_text()


def test_a_selection_chooses_the_notes_that_are_compared_and_removes_none(tiny_model, tmp_path):
    notes = pd.DataFrame(chart_rows(12, notes=1)).assign(category=["Nursing", "Radiology"] * 6)
    options = {"out": tmp_path, "model": tiny_model(), "patient": "001", "neighbours": 20}
    longnote.similar(notes, **options)
    nearest = longnote.similar(category="Radiology", **options)["nearest"]
    assert {row["neighbour_id"] for row in nearest} == {"003", "005", "007", "009", "011"}
    assert "Nursing" in set(
        lancedb.connect(tmp_path / "index").open_table("passages").to_pandas()["category"]
    )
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
