import os
import re
import shutil
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

import longnote
from longnote.corpus.parts import Corpus
from longnote.encoders import fidelity
from longnote.engine.encoding import speed_trials
from longnote.engine.settings import EncodingRunSettings
from longnote.io.storage import Location
from longnote.io.store import Store
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, snapshot, write_csv
from tests.support.models import recipe_for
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
    more = write_csv(tmp_path / "n.csv", letter_notes(20, 3))
    assert longnote.embed(more, out=out, **options)["int8"] == first["int8"]
    before = snapshot(out / "corpus", out / "embed", out / "store")
    with pytest.raises(longnote.InputError, match="under least_cosine="):
        longnote.embed(more, out=out, least_cosine=0.999999, **options)
    assert snapshot(out / "corpus", out / "embed", out / "store") == before
    next(out.rglob("calibration.safetensors")).write_bytes(b"cut short")
    with pytest.raises(longnote.InputError, match="is damaged"):
        longnote.embed(more, out=out, **options)


def test_a_calibration_that_does_not_suit_the_new_notes_is_refused(tiny_model, tmp_path):
    options = {"out": tmp_path, "model": tiny_model(), "precision": "int8"}
    first = write_csv(tmp_path / "first.csv", [{"note_id": "n", "patient_id": "p", "text": "a"}])
    # As close as int8 is on the one note that it was calibrated on.
    options["least_cosine"] = longnote.embed(first, **options)["int8"]["cosine"]
    notes = write_csv(tmp_path / "n.csv", ROWS)
    before = snapshot(tmp_path / "corpus", tmp_path / "embed", tmp_path / "store")
    with pytest.raises(longnote.InputError, match=r"calibrated on other text.*new store="):
        longnote.embed(notes, append=True, **options)
    assert snapshot(tmp_path / "corpus", tmp_path / "embed", tmp_path / "store") == before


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


def pretended_cpu(native, bf16_seconds):
    """Patches for `fidelity`. Time passes only in an encoder, at the pace of its precision."""
    seconds, now = {"fp32": 10, "bf16": bf16_seconds, "int8": 4}, [0]

    class Paced(fidelity.NoteEncoder):
        def __init__(self, recipe, precision="fp32", **options):
            super().__init__(recipe, precision=precision, **options)
            self.seconds = seconds[precision]

        def __call__(self, texts):
            now[0] += self.seconds
            return super().__call__(texts)

    clock = SimpleNamespace(perf_counter=lambda: now[0])
    return {"NoteEncoder": Paced, "time": clock, "has_native_bf16": lambda: native}


@pytest.mark.parametrize(
    ("native", "bf16_seconds", "is_large", "is_new", "options", "chosen"),
    [
        (True, 7, True, True, {}, "bf16"),
        (False, 7, True, True, {}, "fp32"),
        (True, 9, True, True, {}, "fp32"),
        (True, 20, True, True, {}, "fp32"),
        (True, 7, False, True, {}, "fp32"),
        (True, 7, True, True, {"least_cosine": 0.9999999}, "fp32"),
        (True, 7, True, False, {}, "fp32"),
        (True, 7, True, True, {"precision": "fp32"}, "fp32"),
    ],
)
def test_auto_takes_bf16_only_where_it_is_native_faster_accurate_and_worth_a_trial(
    tiny_model, tmp_path, monkeypatch, native, bf16_seconds, is_large, is_new, options, chosen
):
    if not is_new:
        Store(Location.parse(tmp_path / "out/store")).register("notes", {"precision": "fp32"})
    if is_large:
        monkeypatch.setattr(speed_trials, "_FLOPS_WORTH_A_TRIAL", 1)
    notes = write_csv(tmp_path / "n.csv", ROWS)
    with patch.multiple(fidelity, **pretended_cpu(native, bf16_seconds)):
        found = longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), dry_run=True, **options)
    assert found["precision"] == chosen


@pytest.mark.slow
@pytest.mark.parametrize(("bf16_seconds", "chosen"), [(1, "bf16"), (20, "fp32")])
def test_the_bf16_trial_runs_on_the_nodes_and_its_choice_is_kept(
    shared_ray, tiny_model, tmp_path, monkeypatch, bf16_seconds, chosen
):
    driver, trials, cpu = os.getpid(), tmp_path / "trials", pretended_cpu(True, bf16_seconds)

    def trial(*arguments):
        """The real trial on a pretended CPU. A worker's modules have none of the driver's patches."""
        assert os.getpid() != driver, "The trial ran on the driver."
        with trials.open("a") as file:
            file.write("tried\n")
        with patch.multiple(fidelity, **cpu):
            return speed_trials._gain(*arguments)

    monkeypatch.setattr(speed_trials, "_gain", trial)
    monkeypatch.setattr(speed_trials, "_FLOPS_WORTH_A_TRIAL", 1)
    notes = write_csv(tmp_path / "n.csv", ROWS)
    first, second = (
        longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), workers=1) for _ in range(2)
    )
    assert (first["precision"], second["precision"], second["notes_encoded"]) == (chosen, chosen, 0)
    assert trials.read_text() == "tried\n"
    assert Store(Location.parse(tmp_path / "out/store")).automatic_precision == chosen


@pytest.mark.parametrize(
    ("share_left", "savings"), [(1, {"bf16": "50%", "int8": "60%"}), (0.45, {"int8": "11%"}), (0.1, {})]
)
def test_a_larger_run_says_what_a_lower_precision_would_save_even_with_the_stored_notes_again(
    tiny_model, tmp_path, monkeypatch, caplog, share_left, savings
):
    size = longnote.ingest(write_csv(tmp_path / "n.csv", ROWS), out=tmp_path)["text_bytes"]
    (store := Store(Location.parse(tmp_path / "store"))).keep_precision("fp32")
    monkeypatch.setattr(speed_trials, "_FLOPS_WORTH_A_TRIAL", 1)
    plan, corpus = (
        SimpleNamespace(bytes_left=size * share_left, notes_reused=3),
        Corpus(store.folder.parent / "corpus"),
    )
    with patch.multiple(fidelity, **pretended_cpu(True, 5)):
        speed_trials.suggest_precision(
            EncodingRunSettings(least_cosine=0.9),
            store,
            plan,
            corpus,
            recipe_for(tiny_model()),
            speed_trials.in_this_process,
        )
    assert dict(re.findall(r"--precision (\w+) measures.*? about (\d+%)", caplog.text)) == savings
