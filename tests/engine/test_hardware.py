from types import SimpleNamespace

import pytest

from longnote.encoders.gpu import Card, list_cards, why_no_gpu, workers_a_card_holds
from longnote.engine.cluster import node_types_in, stated_node_types
from longnote.engine.hardware import WORKER_GROUPS, Capacity, Workers
from longnote.engine.settings import ClusterSettings
from longnote.engine.trainer import WorkerGroup
from longnote.errors import InputError
from tests.support.cluster import CHECKOUT

HEAD, GPU_NODE = {"CPU": 4}, {"CPU": 8, "GPU": 2}


@pytest.mark.parametrize(
    ("nodes", "autoscaled", "options", "workers"),
    [
        ([{"CPU": 1}], {}, {}, Workers("cpu", 1, 1, 1)),
        ([{"CPU": 64}], {}, {}, Workers("cpu", 4, 16, 16)),
        ([{"CPU": 8}], {}, {"workers": 2}, Workers("cpu", 4, 2, 2)),
        ([HEAD, GPU_NODE, GPU_NODE], {}, {}, Workers("cuda", 1, 4, 4)),
        ([HEAD, GPU_NODE], {}, {"device": "cpu"}, Workers("cpu", 1, 12, 12)),
        ([HEAD], None, {"device": "gpu"}, Workers("cuda", 1, 0, None)),
        ([HEAD, GPU_NODE], None, {"workers": 8}, Workers("cuda", 1, 2, 8)),
    ],
)
def test_every_gpu_is_used_and_else_every_cpu(nodes, autoscaled, options, workers):
    assert Workers.choose(ClusterSettings(**options), Capacity(nodes, autoscaled)) == workers


@pytest.mark.parametrize("per_gpu", [2, 3, 6, 7])
def test_the_shares_of_a_gpu_fit_in_it_as_ray_counts(per_gpu):
    workers = Workers.choose(ClusterSettings(workers_per_gpu=per_gpu), Capacity([HEAD, GPU_NODE], {}))
    assert workers.most == 2 * per_gpu
    assert 0.999 < round(workers.resources["GPU"], 4) * per_gpu <= 1


def test_the_cluster_file_tells_how_many_gpus_may_come_and_how_many_cpus_with_each():
    capacity = Capacity.with_node_types([HEAD], node_types_in(CHECKOUT / "ray_cluster.yaml"))
    assert Workers.choose(ClusterSettings(), capacity, card_holds=6) == Workers("cuda", 1, 0, 48, 6)


def test_stated_worker_groups_size_a_sweep_before_any_gpu_is_up(monkeypatch):
    monkeypatch.setenv(WORKER_GROUPS, "[{cpus: 12, gpus: 1, max_workers: 5}]")
    capacity = Capacity.with_node_types([HEAD], stated_node_types([HEAD]))
    expected = WorkerGroup(1, {"CPU": 1, "GPU": 1}, at_once=5)
    assert WorkerGroup.choose(ClusterSettings(), capacity, 1) == expected


@pytest.mark.parametrize("nodes", [[HEAD], [HEAD, GPU_NODE]])
def test_training_on_every_gpu_asks_for_those_that_can_be_started(nodes):
    capacity = Capacity.with_node_types(nodes, [(HEAD, 1), (GPU_NODE, 4)])
    assert WorkerGroup.choose(ClusterSettings(), capacity, None, every_gpu=True).count == 8


@pytest.mark.parametrize("stated", ["8", "[{cpus: 12", "[{cpus: 12, gpu: 1, max_workers: 5}]"])
def test_misspelt_worker_groups_are_refused(monkeypatch, stated):
    monkeypatch.setenv(WORKER_GROUPS, stated)
    with pytest.raises(InputError, match=WORKER_GROUPS):
        stated_node_types([HEAD])


def test_a_launcher_that_hides_its_nodes_needs_a_device_only_while_no_gpu_is_up():
    def device(nodes, **options):
        return Workers.choose(ClusterSettings(**options), Capacity(nodes, None, may_hide_gpus=True)).device

    with pytest.raises(InputError, match="--device gpu"):
        device([HEAD])
    assert (device([HEAD], device="cpu"), device([HEAD], device="gpu")) == ("cpu", "cuda")
    assert device([HEAD, GPU_NODE]) == "cuda"


BERT_BASE = SimpleNamespace(flops_per_token=170e6, vocabulary=30_522, width=768)


@pytest.mark.parametrize(
    ("smi", "cpus", "options", "per_gpu"),
    [
        ("NVIDIA H100 80GB HBM3, 580.65.06, 81559, Default", 32, {}, 8),
        ("NVIDIA H100 80GB HBM3, 580.65.06, 81559, Default", 6, {}, 3),
        ("Tesla T4, 580.65.06, 15360, Default", 32, {}, 3),
        ("Tesla T4, 580.65.06, 15360, Exclusive_Process", 32, {}, 1),
        ("NVIDIA A100, 580.65.06, [Insufficient Permissions], Default", 32, {}, 1),
        ("Failed to initialize NVML", 32, {}, 1),
        ("Tesla T4, 580.65.06, 15360, Default", 32, {"workers_per_gpu": 5}, 5),
        ("Tesla T4, 580.65.06, 15360, Default", 32, {"workers": 2}, 1),
    ],
)
def test_a_gpu_gets_the_workers_that_its_cpus_and_its_memory_allow(
    tmp_path, monkeypatch, smi, cpus, options, per_gpu
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{smi}'\n")
    (tmp_path / "nvidia-smi").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    holds = workers_a_card_holds(list_cards(), BERT_BASE, "fp16", 512)
    capacity = Capacity([HEAD, {"CPU": cpus, "GPU": 2}], {})
    assert Workers.choose(ClusterSettings(**options), capacity, holds).per_gpu == per_gpu


@pytest.mark.parametrize(
    ("driver", "cuda", "fix"),
    [
        ("535.104.05", "13.0", "needs 580 or later"),
        ("535.104.05", "12.8", "CUDA_VISIBLE_DEVICES"),
        (None, "13.0", "NVIDIA_VISIBLE_DEVICES"),
        ("580.65.06", None, "CPU build"),
    ],
)
def test_a_card_that_torch_cannot_use_is_explained(driver, cuda, fix):
    assert fix in why_no_gpu([Card("L4", driver, 0, True)] if driver else [], cuda)
