import hashlib
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import longnote
from longnote.corpus.settings import CorpusSettings
from longnote.corpus.staging import stage_corpus
from longnote.encoders.settings import VectorSettings
from longnote.io.storage import Location
from longnote.io.store import Store
from longnote.io.workspace import writing
from longnote.training.provenance import hashed
from tests.admin.traces import found_in
from tests.support.files import read_rows, snapshot, write_csv
from tests.support.studies import themed_notes

NOTES = [("007", "his own"), ("007", "a template"), ("7", "a template"), ("7", "her own"), ("8", "another")]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def fill(out, store=None, seen=("007", "7")):
    """A folder as several commands leave it."""
    rows = [{"patient_id": patient, "text": text} for patient, text in NOTES]
    longnote.ingest(write_csv(out.parent / "n.csv", rows), out=out)
    (vectors := Store(Location.parse(store or out / "store"))).register("notes", {})
    vector_set = vectors.vector_set("notes", {})
    for texts in (["his own", "a template", "an earlier version"], ["her own", "another"]):
        vector_set.put(pa.table({"text_hash": list(map(digest, texts)), "tokens": list(map(len, texts))}))
    for command in ("embed", "pretrain"):
        with writing(str(out), command) as workspace:
            output = workspace.output(command)
            (output.draft / "model/longnote.json").write_json(
                {"format": 1, "patients_seen": list(hashed(seen))}
            )
            output.publish({"settings": VectorSettings.load().model_dump(mode="json")})
            workspace.records.remember_stores(workspace.store(store and str(store)).folder)
            (workspace.cache.entry("outcome/trials", {}) / "model/vocabulary.json").write_json(["his"])
    return out


def stored(store):
    return {row["text_hash"]: row["tokens"] for part in store.rglob("*.parquet") for row in read_rows(part)}


def test_it_only_lists_until_confirmed(cli, tmp_path):
    out = fill(tmp_path / "out")
    before = snapshot(out)
    result = cli("erase", "--patient", "007", "--out", out)
    assert "Nothing was deleted" in result.out
    assert "2 notes and 2 stored vectors" in result.out
    assert cli("erase", "--patient", "07", "--out", out, "--confirm").code == 2
    assert snapshot(out) == before


def test_the_patient_and_all_that_was_made_from_them_go_and_the_rest_stays(tmp_path):
    out = fill(tmp_path / "out")
    nested = fill(out / "clinical_xlnet")
    (out / "embed/mine.txt").write_text("a user's file")
    longnote.erase(patient="007", out=out, confirm=True)
    rows = [{"patient_id": patient, "text": text} for patient, text in NOTES[2:]]
    fresh = longnote.ingest(write_csv(tmp_path / "rest.csv", rows), out=tmp_path / "fresh")
    for folder in (out, nested):
        assert read_rows(folder / "corpus/notes") == read_rows(tmp_path / "fresh/corpus/notes")
        assert json.loads((folder / "corpus/summary.json").read_text())["digest"] == fresh["digest"]
        assert stored(folder / "store") == {digest(text): len(text) for _, text in NOTES[2:]}
        assert not [
            path for name in ("cache", "pretrain", "embed") for path in (folder / name).rglob("[!.]*.json")
        ]
    assert (out / "embed/mine.txt").exists()
    assert longnote.status(out=out)["embed"]["state"] == "not run"


def test_a_pretrained_model_that_never_saw_the_patient_stays(tmp_path):
    out = fill(tmp_path / "out")
    longnote.erase(patient="8", out=out, confirm=True)
    assert (out / "pretrain/model/longnote.json").exists()
    assert not (out / "embed/summary.json").exists()


def test_a_store_elsewhere_must_be_named(tmp_path):
    out = fill(tmp_path / "out", store=tmp_path / "shared")
    with pytest.raises(longnote.InputError, match="Give that as store="):
        longnote.erase(patient="007", out=out, confirm=True)
    assert len(read_rows(out / "corpus/notes")) == 5
    longnote.erase(patient="007", out=out, store=tmp_path / "shared", confirm=True)
    assert digest("his own") not in stored(tmp_path / "shared")


def test_the_last_patients_can_go_and_the_folder_still_takes_notes(tmp_path):
    out = fill(tmp_path / "out")
    assert longnote.erase(patient=["007", "7", "8"], out=out, confirm=True)["notes"] == 5
    assert not list(out.glob("corpus/notes/*")) + list(out.glob("store/**/*.parquet"))
    with pytest.raises(longnote.InputError, match=r"erased patients.*undo=True"):
        longnote.ingest(tmp_path / "n.csv", out=out, append=True)
    longnote.erase(patient="7", out=out, undo=True, confirm=True)
    assert longnote.ingest(tmp_path / "n.csv", out=out, append=True)["notes"] == 2


def test_another_run_that_lies_in_the_folder_is_left_alone(tmp_path):
    out = fill(tmp_path / "out")
    before = snapshot(other := fill(out / "another_study"))
    longnote.erase(patient="007", out=out, confirm=True)
    assert snapshot(other) == before


def test_a_users_own_files_stay_whatever_their_folders_are_called(tmp_path):
    out = fill(tmp_path / "out")
    [vector_set] = (out / "store/notes").iterdir()
    own = [out / name for name in ("cache/outcome", "store/notes", ".work/drafts", "set-aside", ".dry-run-1")]
    for folder in [*own, vector_set]:
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"text_hash": ["mine"], "patient_id": ["007"]}), folder / "mine.parquet")
        pq.write_table(pa.table({"ward": ["north"]}), folder / "mine-too.parquet")
        (folder / ".mine.draft").write_text("mine")
    before = {path: digest for path, digest in snapshot(out).items() if "mine" in path.name}
    assert longnote.erase(patient="007", out=out, confirm=True)["vectors"] == 2
    assert snapshot(out).items() >= before.items()
    assert not (out / "cache/outcome/trials").exists()


@pytest.mark.parametrize("wrong", ["other", "other/stroe", "unrelated/store"])
def test_a_store_that_the_folder_never_used_is_refused_and_left_alone(tmp_path, wrong):
    out, _ = fill(tmp_path / "out", store=tmp_path / "shared"), fill(tmp_path / "other")
    unrelated = Store(Location.parse(tmp_path / "unrelated/store"))
    unrelated.vector_set("notes", {}).put(pa.table({"text_hash": [digest("another hospital's")]}))
    before = snapshot(tmp_path)
    with pytest.raises(longnote.InputError, match=f"has used {tmp_path / 'shared'}"):
        longnote.erase(patient="007", out=out, store=tmp_path / wrong, confirm=True)
    assert snapshot(tmp_path) == before


def test_a_folder_from_the_first_release_remembers_the_store_of_its_summaries(tmp_path):
    out, shared = fill(tmp_path / "out", store=tmp_path / "shared"), tmp_path / "shared"
    (out / ".runs/stores.json").unlink()
    [vector_set] = shared.glob("notes/*")
    (out / "embed/summary.json").write_text(
        json.dumps({"shelf": str(vector_set), "settings": {"store": "shared"}})
    )
    with writing(str(out), "embed") as workspace:
        workspace.output("embed").publish({})
    with pytest.raises(longnote.InputError, match=f"have vectors in {shared}\\."):
        longnote.erase(patient="007", out=out)


def test_a_store_that_is_not_there_is_refused_until_it_is_found_or_said_to_be_deleted(tmp_path):
    out = fill(tmp_path / "out", store=tmp_path / "shared")
    (tmp_path / "shared").rename(tmp_path / "moved")
    with pytest.raises(longnote.InputError, match="store_is_deleted=True"):
        longnote.erase(patient="007", out=out, store=tmp_path / "shared", confirm=True)
    longnote.erase(patient="007", out=out, store=[tmp_path / "shared", tmp_path / "moved"], confirm=True)
    assert digest("his own") not in stored(tmp_path / "moved")

    shutil.rmtree(tmp_path / "moved")
    longnote.erase(patient="7", out=out, store=tmp_path / "moved", store_is_deleted=True, confirm=True)
    assert longnote.erase(patient="8", out=out, confirm=True)["notes"] == 1


def test_a_patient_whom_a_later_ingest_dropped_is_erased_and_remembered(tmp_path):
    out = fill(tmp_path / "out")
    rest = write_csv(tmp_path / "rest.csv", [{"patient_id": "8", "text": "another"}])
    longnote.ingest(rest, out=out, replace=True)
    longnote.erase(patient="007", out=out, confirm=True)
    assert digest("his own") not in stored(out / "store")
    assert longnote.ingest(tmp_path / "n.csv", out=out)["rows_of_erased_patients"] == 2


def test_notes_for_one_run_leave_the_corpus_alone_and_their_patient_can_be_erased(tmp_path):
    out = fill(tmp_path / "out")
    before = snapshot(out / "corpus")
    rows = [{"patient_id": "visitor", "text": "passing"}, {"patient_id": "other", "text": "passing too"}]
    settings = CorpusSettings.load(notes=write_csv(tmp_path / "new.csv", rows), out=out)

    def run():
        with writing(str(out), "predict") as workspace:
            staged = stage_corpus(settings, workspace, keep=False)
            notes = staged.publish().scan(["patient_id", "text_hash"]).read_all()
            workspace.store().vector_set("notes", {}).put(notes.select(["text_hash"]))
            (workspace.output("predict").draft / "predictions.parquet").write_table(notes)
            return workspace.publish("predict", settings, staged.counts)

    assert run()["notes"] == 2
    assert snapshot(out / "corpus") == before
    assert longnote.status(out=out)["predict"]["state"] == "done"
    assert found_in(out, ["visitor", digest("passing")])

    longnote.erase(patient="visitor", out=out, confirm=True)
    assert not found_in(out, ["visitor", digest("passing")])
    assert run()["rows_of_erased_patients"] == 1
    assert not found_in(out, ["visitor", digest("passing")])


@pytest.mark.slow
def test_after_real_commands_nothing_of_the_patient_is_left_in_any_store_or_result(
    shared_ray, tiny_model, tmp_path
):
    rows = [row | {"patient_id": "zqx" + row["patient_id"]} for row in themed_notes(12)]
    gone = [row for row in rows if row["patient_id"] == "zqx003"]
    out, stores = tmp_path / "out", [tmp_path / "first", tmp_path / "second"]
    longnote.embed(write_csv(tmp_path / "n.csv", rows), out=out, store=stores[0], model=tiny_model())
    shutil.copytree(*stores)
    shutil.copytree(stores[0], out / "store")
    for store in (stores[1], None):  # so the last summary names neither
        longnote.embed(out=out, store=store, model=tiny_model())
    longnote.identify(out=out, encoder="tfidf", pooling="avg", classifier="cosine", seeds=1)

    def traces():
        files = [path for folder in (out, *stores) for path in folder.rglob("*") if path.is_file()]
        read = {f: str(read_rows(f)) if f.suffix == ".parquet" else f.read_text() for f in files}
        marks = ["zqx003", *(digest(row["text"]) for row in gone)]
        return {path for path, content in read.items() if any(mark in content for mark in marks)}

    places = {path.relative_to(tmp_path).parts[out in path.parents] for path in traces()}
    assert places >= {"corpus", "embed", "identify", "store", "first", "second"}
    with pytest.raises(longnote.InputError, match=f"have vectors in {stores[1]}"):
        longnote.erase(patient="zqx003", out=out, store=stores[0], confirm=True)
    erased = longnote.erase(patient="zqx003", out=out, store=stores, confirm=True)
    assert (erased["notes"], erased["vectors"], traces()) == (len(gone), 3 * len(gone), set())
    assert not (out / "cache").exists()
    again = longnote.embed(out=out, store=stores[0], model=tiny_model())
    assert (again["notes_encoded"], again["patients"]) == (0, 11)
