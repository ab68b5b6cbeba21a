import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import longnote
from longnote.encoders import fidelity
from longnote.pipeline import precision
from longnote.storage import Location
from longnote.store import Store
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, snapshot, write_csv
from tests.support.reference import Reference

ROWS = letter_notes(12, 3)


@pytest.fixture(scope="module")
def in_int8(shared_ray, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    options = {"model": tiny_model(), "precision": "int8", "workers": 1}
    summary = longnote.embed(write_csv(folder / "n.csv", ROWS), out=folder / "out", **options)
    return folder, options, summary


def test_int8_gives_nearly_the_fp32_vectors_and_reports_how_nearly(in_int8, tiny_model):
    folder, _, summary = in_int8
    found, reference = read_vectors(folder / "out"), Reference(tiny_model())
    expected = {row["note_id"]: reference.note(row["text"]) for row in ROWS}
    assert_same_vectors(found, expected, tolerance=0.15)
    assert max(np.abs(found[name] - expected[name]).max() for name in found) > 1e-3
    assert 0.99 <= summary["int8"]["cosine"] < 1


def test_the_calibration_is_made_once_and_guards_later_runs(in_int8, tmp_path):
    folder, options, first = in_int8
    out = shutil.copytree(folder / "out", tmp_path / "out")
    fewer = write_csv(tmp_path / "n.csv", ROWS[5:])
    assert longnote.embed(fewer, out=out, **options)["int8"] == first["int8"]
    before = snapshot(out / "corpus", out / "embed", out / "store")
    with pytest.raises(longnote.InputError, match="under --least-cosine"):
        longnote.embed(folder / "n.csv", out=out, least_cosine=0.999999, **options)
    assert snapshot(out / "corpus", out / "embed", out / "store") == before
    next(out.rglob("calibration.safetensors")).write_bytes(b"cut short")
    with pytest.raises(longnote.InputError, match="is damaged"):
        longnote.embed(fewer, out=out, **options)


def test_the_calibration_is_erased_with_the_last_vector_that_needs_it(in_int8, tmp_path):
    out = shutil.copytree(in_int8[0] / "out", tmp_path / "out")
    first, *others = sorted({row["patient_id"] for row in ROWS})
    longnote.erase(patient=first, out=out, confirm=True)
    assert list(out.rglob("calibration.*"))
    longnote.erase(patient=others, out=out, confirm=True)
    assert not list(out.rglob("calibration.*"))


def test_a_dry_run_takes_an_fp16_store_for_one_of_gpus_and_refuses_as_a_run_would(tiny_model, tmp_path):
    Store(Location.parse(tmp_path / "store")).keep_precision("fp16")
    notes, options = (
        write_csv(tmp_path / "n.csv", ROWS),
        {"out": tmp_path, "model": tiny_model(), "dry_run": True},
    )
    assert longnote.embed(notes, **options)["device"] == "gpu"
    with pytest.raises(longnote.InputError, match="CPUs cannot add"):
        longnote.embed(notes, device="cpu", **options)
    with pytest.raises(longnote.InputError, match="int8 runs on CPUs"):
        longnote.embed(notes, device="gpu", precision="int8", **options)


def test_a_dry_run_stores_no_calibration(in_int8, tmp_path):
    folder, options, _ = in_int8
    found = longnote.embed(
        folder / "n.csv", out=tmp_path / "out", store=tmp_path / "s", dry_run=True, **options
    )
    assert found["estimated_seconds"]["encode"] > 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("native", "bf16_seconds", "is_large", "options", "chosen"),
    [
        (True, 1, True, {}, "bf16"),
        (False, 1, True, {}, "fp32"),
        (True, 9, True, {}, "fp32"),
        (True, 1, False, {}, "fp32"),
        (True, 1, True, {"least_cosine": 0.9999999}, "fp32"),
        (True, 1, True, {"used_store": True}, "fp32"),
        (True, 1, True, {"precision": "fp32"}, "fp32"),
    ],
)
def test_auto_takes_bf16_only_where_it_is_native_faster_accurate_and_worth_a_trial(
    tiny_model, tmp_path, monkeypatch, native, bf16_seconds, is_large, options, chosen
):
    clock = iter([0, 10, 0, bf16_seconds])
    if options.pop("used_store", False):
        Store(Location.parse(tmp_path / "out/store")).register("notes", {"precision": "fp32"})
    monkeypatch.setattr(fidelity, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(fidelity, "has_native_bf16", lambda: native)
    monkeypatch.setattr(precision, "ray", SimpleNamespace(is_initialized=lambda: False))
    if is_large:
        monkeypatch.setattr(precision, "_FLOPS_WORTH_A_TRIAL", 1)
    notes = write_csv(tmp_path / "n.csv", ROWS)
    found = longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), dry_run=True, **options)
    assert found["precision"] == chosen


@pytest.mark.slow
def test_the_bf16_trial_runs_on_the_nodes_and_its_choice_is_kept(
    shared_ray, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(precision, "_FLOPS_WORTH_A_TRIAL", 1)
    notes = write_csv(tmp_path / "n.csv", ROWS)
    chosen = longnote.embed(notes, out=tmp_path, model=tiny_model(), workers=1)["precision"]
    assert chosen in (("fp32", "bf16") if fidelity.has_native_bf16() else ("fp32",))
    assert Store(Location.parse(tmp_path / "store")).automatic_precision == chosen
