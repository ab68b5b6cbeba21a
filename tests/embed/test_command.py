import shutil
import uuid
from contextlib import nullcontext

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file, save_file

import longnote
from longnote.corpus import parts
from longnote.engine.encoding.worker import ShardEncoder
from longnote.io.workspace import writing
from tests.support.files import (
    assert_same_vectors,
    letter_notes,
    read_rows,
    read_vectors,
    snapshot,
    write_csv,
)
from tests.support.models import WIDTH
from tests.support.reference import Reference, pool

# A prime number of notes, one of which repeats another patient's text, and one row to skip.
ROWS = letter_notes(36, 7)
ROWS += [
    ROWS[0] | {"note_id": "twin", "patient_id": "005"},
    {"note_id": "blank", "patient_id": "1", "text": ""},
]


def expected_notes(model, rows=ROWS, **options):
    reference = Reference(model)
    return {row["note_id"]: reference.note(row["text"], **options) for row in rows if row["text"]}


def expected_patients(notes, pooling, rows=ROWS[:-1]):
    charts = {}
    for row in rows:
        charts.setdefault(row["patient_id"], []).append(notes[row["note_id"]])
    return {patient: pool(vectors, pooling) for patient, vectors in charts.items()}


def counts(summary):
    return [summary[f"notes_{name}"] for name in ("read", "skipped", "encoded", "reused")]


@pytest.fixture(scope="module")
def first_run(shared_ray, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "_NOTES_PER_BUCKET", 10)
        summary = longnote.embed(write_csv(folder / "n.csv", ROWS), out=folder / "out", model=tiny_model())
    return folder, summary


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run[0] / "out", tmp_path / "out")


@pytest.fixture
def notes(first_run):
    return first_run[0] / "n.csv"


def test_note_and_patient_vectors_equal_a_plain_loop(first_run, out, tiny_model):
    expected = expected_notes(tiny_model())
    assert_same_vectors(read_vectors(out), expected)
    assert_same_vectors(read_vectors(out, "patients"), expected_patients(expected, "mean_max"))
    assert counts(first_run[1]) == [38, 1, 37, 0]
    assert sum(first_run[1]["texts_encoded_by_node"].values()) == 36
    patients = pq.read_table(out / "embed/patients")
    assert patients.column_names == ["patient_id", "note_count", "vector"]
    assert patients["vector"].type == pa.list_(pa.float32(), 8 * WIDTH)
    assert sum(patients["note_count"].to_pylist()) == 37


@pytest.mark.parametrize("pooling", ["avg", "max", "mean_max"])
@pytest.mark.parametrize("encoder", ["bert_te_sliding", "bert_cls_sliding"])
def test_another_variant_costs_no_forward_pass(notes, out, tiny_model, encoder, pooling):
    summary = longnote.embed(notes, out=out, model=tiny_model(), encoder=encoder, pooling=pooling)
    assert (counts(summary), summary["tokens_encoded"]) == ([38, 1, 0, 37], 0)
    expected = expected_notes(tiny_model(), encoder=encoder, pooling=pooling)
    assert_same_vectors(read_vectors(out), expected)
    assert_same_vectors(read_vectors(out, "patients"), expected_patients(expected, pooling))


def test_only_new_and_edited_notes_are_encoded(out, tiny_model, tmp_path):
    changes = [ROWS[3] | {"text": "an edit"}, *letter_notes(2, 9, start=50)]
    longnote.ingest(write_csv(tmp_path / "new.csv", changes), out=out, append=True)
    assert longnote.status(out=out)["embed"].items() >= {"state": "stale", "notes_left": 3}.items()
    summary = longnote.embed(tmp_path / "new.csv", out=out, model=tiny_model(), append=True)
    assert counts(summary) == [40, 1, 3, 36]
    assert_same_vectors(read_vectors(out), expected_notes(tiny_model(), ROWS + changes))


def test_a_changed_model_and_stride_reuse_nothing(notes, out, tiny_model):
    model, options = tiny_model("xlnet"), {"window": 16, "stride": 5}
    summary = longnote.embed(notes, out=out, model=model, **options)
    assert counts(summary) == [38, 1, 37, 0]
    assert summary["sentences_windowed"] == 26
    assert_same_vectors(read_vectors(out), expected_notes(model, **options))


def test_another_corpus_shares_the_store_and_may_skip_the_note_export(out, tiny_model, tmp_path):
    other = write_csv(tmp_path / "other.csv", [row | {"patient_id": "x"} for row in ROWS[:4]])
    summary = longnote.embed(
        other, out=tmp_path / "o", store=out / "store", model=tiny_model(), export_notes=False
    )
    assert counts(summary) == [4, 0, 0, 4]
    assert list(read_vectors(tmp_path / "o", "patients")) == ["x"]
    assert not (tmp_path / "o/embed/notes").exists()


def test_a_dry_run_counts_the_work_and_changes_nothing(cli, out, tiny_model, tmp_path):
    rows = [ROWS[0], {"note_id": "n", "patient_id": "p", "text": "a b c\n\na b c\n\nd"}]
    notes, before = write_csv(tmp_path / "n.csv", rows), snapshot(out)
    found = longnote.embed(notes, out=out, model=tiny_model(), replace=True, dry_run=True)
    assert (found["notes_reused"], found["notes_left"], found["tokens"]) == (1, 1, 5 + 4 + 7)
    assert found["tokens_left"] == (3 + 2) + (1 + 2)
    assert found["share_repeated"] == pytest.approx(5 / (7 + 6 + 5 + 5 + 3))
    assert found["disk_bytes"]["store"] == 6 * WIDTH * 4
    assert snapshot(out) == before
    dry_run = ["embed", notes, "--out", tmp_path / "new", "--model", tiny_model(), "--dry-run"]
    assert "with 64 CPU workers" in cli(*dry_run, "--workers", 64).out
    assert (
        "can time only a GPU of its own" in cli(*dry_run, "--device", "gpu").out or torch.cuda.is_available()
    )
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--device", "gpu"], "No node has 1 CPU and 1 GPU"),
        (["--workers", "64"], "can never be scheduled"),
        (["--precision", "fp16"], "needs a GPU"),
        (["--precision", "int8", "--device", "gpu"], "int8 runs on CPUs"),
        (["--precision", "int8", "--least-cosine", "1"], "even with half its layers in float"),
    ],
)
def test_a_request_that_cannot_be_served_leaves_earlier_results(cli, out, tiny_model, tmp_path, flags, cause):
    other, before = (
        write_csv(tmp_path / "n.csv", letter_notes(1, 1, 99)),
        snapshot(out / "corpus", out / "embed"),
    )
    result = cli("embed", other, "--append", "--out", out, "--model", tiny_model(), *flags)
    assert result.code == 2
    assert cause in result.err
    assert snapshot(out / "corpus", out / "embed") == before
    assert longnote.status(out=out)["embed"].items() >= {"state": "failed", "earlier_result": "done"}.items()


def test_a_store_made_on_gpus_is_not_rebuilt_unasked(cli, notes, out, tiny_model):
    (out / "store/store.json").write_text('{"format": 1, "automatic_precision": "fp16"}')
    assert "--precision fp32" in cli("embed", notes, "--out", out, "--model", tiny_model()).err


def test_one_run_at_a_time_writes_a_folder(cli, notes, out):
    with writing(str(out), "embed"):
        assert longnote.status(out=out)["embed"]["state"] == "running"
        assert "Another run" in cli("ingest", notes, "--out", out).err


@pytest.mark.slow
def test_a_workers_refusal_reaches_the_user_as_one_message(cli, notes, out, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model(), tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    weights["embeddings.LayerNorm.bias"][0] = float("nan")
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    before = snapshot(out / "embed")
    result = cli("embed", notes, "--out", out, "--model", model, "--workers", "1")
    assert (result.code, "not finite" in result.err, "Traceback" in result.err) == (2, True, False)
    assert snapshot(out / "embed") == before


def test_a_note_that_crashes_its_worker_is_left_out_only_on_request(tiny_model, tmp_path, monkeypatch):
    def blaming_the_poison(self, shard, texts):
        return nullcontext({place for place, text in enumerate(texts) if text == "poison"})

    monkeypatch.setattr(ShardEncoder, "leaving_out", blaming_the_poison)
    notes = write_csv(tmp_path / "n.csv", [*ROWS[:3], ROWS[0] | {"note_id": "bad", "text": "poison"}])
    with pytest.raises(longnote.InputError, match=r"every time: bad\..*skip_crashing_notes=True"):
        longnote.embed(notes, out=tmp_path, model=tiny_model())
    assert not (tmp_path / "embed/patients").exists()

    summary = longnote.embed(notes, out=tmp_path, model=tiny_model(), skip_crashing_notes=True)
    assert counts(summary) == [4, 1, 0, 3]
    assert read_rows(tmp_path / "embed/skipped.parquet") == [
        {"note_id": "bad", "reason": "crashes its worker"}
    ]


def test_what_a_killed_run_left_is_reported_and_cleared(notes, out):
    (killed := out / f".dry-run-{uuid.uuid4().hex}").mkdir()
    (out / ".runs/embed.json").write_text("{}")
    with writing(str(out), "ingest"):
        assert longnote.status(out=out)["embed"]["state"] == "interrupted"
    assert not killed.exists()


def test_only_the_corpus_holds_text(out):
    shared = ROWS[0]["text"].partition("\n")[0]
    files = [path for path in out.rglob("*") if path.is_file()]
    read = {
        path: str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text()
        for path in files
    }
    assert {path.relative_to(out).parts[0] for path, content in read.items() if shared in content} == {
        "corpus"
    }


def test_a_note_entered_in_error_keeps_its_vector_and_is_no_part_of_its_patients(out, tiny_model, tmp_path):
    rows = [row | {"is_error": int(row["note_id"] in ("000", "007", "001"))} for row in ROWS[:-1]]
    rows[1]["patient_id"] = "only errors"
    flagged = write_csv(tmp_path / "n.csv", rows)
    summary = longnote.embed(flagged, out=out, model=tiny_model(), pooling="avg", replace=True)
    notes = expected_notes(tiny_model(), pooling="avg")
    assert_same_vectors(read_vectors(out), notes)
    in_charts = [row for row in rows if not row["is_error"]]
    assert_same_vectors(read_vectors(out, "patients"), expected_patients(notes, "avg", in_charts))
    assert (summary["notes"], summary["notes_in_error"], summary["patients"]) == (37, 3, 7)
    assert sum(pq.read_table(out / "embed/patients")["note_count"].to_pylist()) == 34


def test_without_notes_the_corpus_is_used_and_a_category_selects_for_one_run(out, tiny_model, tmp_path):
    rows = [row | {"category": "ECG" if i < 3 else "Nursing"} for i, row in enumerate(ROWS)]
    longnote.ingest(write_csv(tmp_path / "n.csv", rows), out=out)
    before = snapshot(out / "corpus")
    assert longnote.embed(out=out, model=tiny_model(), category="ecg")["notes"] == 3
    assert_same_vectors(read_vectors(out), expected_notes(tiny_model(), ROWS[:3]))
    assert longnote.status(out=out)["embed"]["state"] == "done"
    assert longnote.embed(out=out, model=tiny_model())["notes"] == 37
    with pytest.raises(longnote.InputError, match="one of these: ECG, Nursing"):
        longnote.embed(out=out, model=tiny_model(), category="Echo")
    assert snapshot(out / "corpus") == before
    with pytest.raises(longnote.InputError, match="holds no corpus"):
        longnote.embed(out=tmp_path / "new", model=tiny_model())
