import pytest

from longnote.engine.hardware import Capacity, Workers, autoscaler_limits
from longnote.engine.settings import ClusterSettings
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
        ([HEAD], autoscaler_limits(CHECKOUT / "ray_cluster.yaml"), {}, Workers("cuda", 1, 0, 8)),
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
