import pytest

from longnote.pipeline.hardware import Capacity, Workers, autoscaler_limits
from longnote.pipeline.settings import ClusterSettings
from tests.support.cluster import CHECKOUT

HEAD, GPU_NODE = {"CPU": 4}, {"CPU": 8, "GPU": 2}
BERT_BASE = 170_000_000


@pytest.mark.parametrize(
    ("nodes", "autoscaled", "options", "workers"),
    [
        ([{"CPU": 1}], {}, {}, Workers("cpu", 1, 1, 1)),
        ([{"CPU": 64}], {}, {}, Workers("cpu", 4, 16, 16)),
        ([{"CPU": 8}], {}, {"workers": 2}, Workers("cpu", 4, 2, 2)),
        ([HEAD, GPU_NODE, GPU_NODE], {}, {}, Workers("cuda", 1, 4, 4)),
        ([HEAD, GPU_NODE], {}, {"device": "cpu"}, Workers("cpu", 1, 12, 12)),
        ([HEAD], autoscaler_limits(CHECKOUT / "ray_cluster.yaml"), {}, Workers("cuda", 1, 0, 8)),
        ([HEAD], None, {"device": "gpu"}, Workers("cuda", 1, 0, None)),
        ([HEAD, GPU_NODE], None, {"workers": 8}, Workers("cuda", 1, 2, 8)),
    ],
)
def test_every_gpu_is_used_and_else_every_cpu(nodes, autoscaled, options, workers):
    assert Workers.choose(ClusterSettings(**options), Capacity(nodes, autoscaled)) == workers


@pytest.mark.parametrize(
    ("nodes", "autoscaled", "options", "flops", "per_gpu", "most"),
    [
        ([{"CPU": 16, "GPU": 1}], {}, {}, BERT_BASE, 4, 4),
        ([HEAD, GPU_NODE, {"CPU": 12, "GPU": 4}], {}, {}, BERT_BASE, 3, 18),
        ([HEAD], {"CPU": 4 + 8 * 2, "GPU": 8}, {}, BERT_BASE, 2, 16),
        ([GPU_NODE], {}, {}, 100 * BERT_BASE, 1, 2),
        ([GPU_NODE], {}, {"workers": 2}, BERT_BASE, 1, 2),
        ([{"CPU": 16, "GPU": 1}], {}, {"workers_per_gpu": 6}, BERT_BASE, 6, 6),
    ],
)
def test_workers_share_a_gpu_as_far_as_cpus_allow(nodes, autoscaled, options, flops, per_gpu, most):
    workers = Workers.choose(ClusterSettings(**options), Capacity(nodes, autoscaled), flops)
    assert (workers.per_gpu, workers.most) == (per_gpu, most)
    assert 0.999 < round(workers.resources["GPU"], 4) * per_gpu <= 1
