import re

import pytest
import torch

from longnote.encoders.inference import attention
from longnote.encoders.notes import NoteEncoder
from longnote.io.storage import Location
from longnote.tasks.doctor import node
from longnote.tasks.doctor.node import Examination
from longnote.tasks.doctor.settings import DoctorSettings
from tests.support.models import recipe_for


def test_a_run_that_would_work_exits_with_0_and_leaves_no_file(shared_ray, cli, tiny_model, tmp_path):
    result = cli("doctor", "--model", tiny_model(), "--out", tmp_path / "out", "--store", tmp_path / "store")
    checks = re.findall(r"(?m)^  (?:ok|warning) +(\w+)", result.out)
    assert (result.code, checks) == (
        0,
        ["workers", "card", "storage", "storage", "model", "agreement", "speed"],
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "faults"),
    [
        (["--model", "./absent", "--out", "/dev/null/out"], ["Check --out", "Check --model"]),
        (["--device", "gpu"], ["--device cpu"]),
        (["--precision", "fp16"], ["needs a GPU"]),
    ],
)
def test_every_fault_is_listed_with_its_fix_and_the_status_is_2(
    shared_ray, cli, tiny_model, tmp_path, flags, faults
):
    usual = [] if "--model" in flags else ["--model", tiny_model(), "--out", tmp_path]
    result = cli("doctor", *usual, *flags)
    found = re.findall(r"(?m)^  fault .*", result.out)
    assert result.code == 2
    assert all(fix in line for fix, line in zip(faults, found, strict=True)), result.out


@pytest.fixture
def examine(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(node, "_SECONDS_OF_TIMING", 0.01)

    def run(device="cpu", precision="fp32", probes=None, **options):
        examination = Examination(
            probes or {}, recipe_for(tiny_model()), device, precision, 1, DoctorSettings(**options)
        )
        return {
            found.check: found.state for found in examination.of_node(device == "cuda") if found.state != "ok"
        }

    return run


def test_a_node_reports_storage_that_it_cannot_see_and_a_precision_that_disagrees(examine, tmp_path):
    unseen = {"/data": Location.parse(tmp_path / "probe")}
    assert (
        examine(precision="bf16", probes=unseen, least_cosine=1).items()
        >= {"storage": "fault", "agreement": "fault"}.items()
    )


def test_a_node_reports_a_card_that_torch_cannot_use_and_a_fast_path_that_fails(examine, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", bool)
    assert examine(device="cuda") == {"card": "fault"}
    monkeypatch.setattr(attention, "_by_stretch", None)
    assert examine()["model"] == "warning"


@pytest.mark.parametrize(("room", "state"), [(512, "ok"), (511, "fault")])
def test_a_full_window_is_tried_in_a_workers_memory(tiny_model, room, state):
    encoder = NoteEncoder(recipe_for(tiny_model()))
    states = encoder.encoder.states

    def on_a_small_card(batch):
        if batch.ids.size > room:
            raise torch.OutOfMemoryError
        return states(batch)

    encoder.encoder.states = on_a_small_card
    assert node._full_window(encoder).state == state


@pytest.mark.parametrize(("asked", "state"), [("auto", "ok"), ("fp16", "fault")])
def test_a_model_that_fails_in_fp16_is_a_fault_only_if_a_run_would_keep_it(
    tiny_model, monkeypatch, asked, state
):
    monkeypatch.setattr(node, "_SECONDS_OF_TIMING", 0.01)
    settings = DoctorSettings(precision=asked, least_cosine=0.9999995)
    findings = Examination({}, recipe_for(tiny_model()), "cpu", "fp16", 1, settings).of_node(False)
    assert [found.state for found in findings if found.check == "agreement"] == [state]
