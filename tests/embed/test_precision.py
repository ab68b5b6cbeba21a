import os
import shutil
from unittest.mock import patch

import numpy as np
import pytest

import longnote
from longnote.encoders import fidelity
from longnote.engine.encoding import precision
from longnote.io.storage import Location
from longnote.io.store import Store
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


def test_a_later_run_is_checked_too_and_a_refusal_changes_nothing(in_int8, tmp_path):
    folder, options, _ = in_int8
    out = shutil.copytree(folder / "out", tmp_path / "out")
    more = write_csv(tmp_path / "n.csv", letter_notes(20, 3))
    before = snapshot(out / "corpus", out / "embed", out / "store")
    with pytest.raises(longnote.InputError, match="under least_cosine="):
        longnote.embed(more, out=out, least_cosine=0.999999, **options)
    assert snapshot(out / "corpus", out / "embed", out / "store") == before


def test_the_encoder_gives_the_vectors_of_the_job(in_int8, tiny_model):
    vectors = longnote.Encoder(tiny_model(), precision="int8").encode([row["text"] for row in ROWS])
    expected = dict(zip((row["note_id"] for row in ROWS), vectors, strict=True))
    assert_same_vectors(read_vectors(in_int8[0] / "out"), expected)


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


def test_a_dry_run_in_int8_stores_nothing(in_int8, tmp_path):
    folder, options, _ = in_int8
    found = longnote.embed(
        folder / "n.csv", out=tmp_path / "out", store=tmp_path / "s", dry_run=True, **options
    )
    assert found["estimated_seconds"]["encode"] > 0
    assert list(tmp_path.iterdir()) == []


AVX512 = {"avx512_f": True}
AVX512_BF16 = AVX512 | {"avx512_bf16": True}


@pytest.mark.parametrize(
    ("cpu", "is_large", "is_new", "options", "chosen"),
    [
        (AVX512_BF16, True, True, {}, "bf16"),
        (AVX512, True, True, {}, "fp32"),
        ({"neon": True, "bf16": True}, True, True, {}, "fp32"),
        (AVX512_BF16, False, True, {}, "fp32"),
        (AVX512_BF16, True, False, {}, "fp32"),
        (AVX512_BF16, True, True, {"least_cosine": 0.9999999}, "fp32"),
        (AVX512_BF16, True, True, {"precision": "fp32"}, "fp32"),
    ],
)
def test_auto_takes_bf16_only_for_a_large_first_run_where_it_is_native_and_accurate(
    tiny_model, tmp_path, monkeypatch, cpu, is_large, is_new, options, chosen
):
    if not is_new:
        Store(Location.parse(tmp_path / "out/store")).register("notes", {"precision": "fp32"})
    if is_large:
        monkeypatch.setattr(precision, "_FLOPS_WORTH_BF16", 1)
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: cpu)
    notes = write_csv(tmp_path / "n.csv", ROWS)
    found = longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), dry_run=True, **options)
    assert found["precision"] == chosen


@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "chosen"), [(AVX512_BF16, "bf16"), (AVX512, "fp32")])
def test_bf16_is_checked_on_the_nodes_and_the_choice_is_kept(
    shared_ray, tiny_model, tmp_path, monkeypatch, cpu, chosen
):
    driver = os.getpid()
    checks = tmp_path / "checks"

    def check(*arguments):
        """The real check on a pretended CPU. A worker's modules have none of the driver's patches."""
        assert os.getpid() != driver, "The check ran on the driver."
        with checks.open("a") as file:
            file.write("checked\n")
        with patch("torch.cpu.get_capabilities", lambda: cpu):
            return fidelity.suits_bf16(*arguments)

    monkeypatch.setattr(fidelity, "suits_bf16", check)
    monkeypatch.setattr(precision, "_FLOPS_WORTH_BF16", 1)
    notes = write_csv(tmp_path / "n.csv", ROWS)
    first, second = (
        longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), workers=1) for _ in range(2)
    )
    assert (first["precision"], second["precision"], second["notes_encoded"]) == (chosen, chosen, 0)
    assert checks.read_text() == "checked\n"
    assert Store(Location.parse(tmp_path / "out/store")).automatic_precision == chosen
