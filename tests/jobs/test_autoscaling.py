import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import CHECKOUT, local_cluster
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, write_csv
from tests.support.reference import Reference


@pytest.mark.parametrize("launcher", [pytest.param("ray up", marks=pytest.mark.slow), "KubeRay"])
def test_the_pool_grows_from_zero_gpu_workers_under_rays_autoscaler(tiny_model, tmp_path, launcher):
    """Ray does not say which nodes can start. `ray up` leaves its file, and a RayJob has to state them."""
    rows = letter_notes(41, 41)
    (tmp_path / "nodes").mkdir()
    command = ["embed", write_csv(tmp_path / "n.csv", rows), "--out", tmp_path / "out"]
    command += ["--model", tiny_model(), "--precision", "fp32", "--wait-seconds", "120"]
    with local_cluster(1, may_add_gpu_nodes=2) as cluster:
        if launcher == "ray up":
            home = Path(cluster.environment["HOME"])
            config = json.loads((home / "autoscaling.yaml").read_text()) | {"provider": {"type": "local"}}
            (home / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
        else:
            unstated = cluster.join(*command)
            assert (unstated.returncode, "Give --device gpu" in unstated.stderr) == (2, True), unstated.stderr
            assert not list(tmp_path.glob("out/store/**/*.parquet"))
            cluster.environment["LONGNOTE_WORKER_GROUPS"] = "[{cpus: 1, gpus: 1, max_workers: 2}]"
        run = cluster.join(tmp_path / "nodes", *command, module="tests.support.autoscaling")
    assert run.returncode == 0, run.stderr
    summary = json.loads((tmp_path / "out/embed/summary.json").read_text())
    assert (summary["device"], len(summary["texts_encoded_by_node"])) == ("gpu", 2)
    reference = Reference(tiny_model())
    assert_same_vectors(
        read_vectors(tmp_path / "out"), {row["note_id"]: reference.note(row["text"]) for row in rows}
    )


@pytest.mark.slow
def test_two_workers_share_one_gpu(tiny_model, tmp_path):
    (at_work := tmp_path / "workers").mkdir()
    notes, out = write_csv(tmp_path / "n.csv", letter_notes(41, 41)), tmp_path / "out"
    flags = ["--model", tiny_model(), "--precision", "fp32", "--cpus", "2", "--workers-per-gpu", "2"]
    flags += ["--workers", "2"]
    command = [
        sys.executable,
        "-m",
        "tests.support.autoscaling",
        at_work,
        "embed",
        notes,
        "--out",
        out,
        *flags,
    ]
    subprocess.run(command, cwd=CHECKOUT, check=True)
    assert (len(list(at_work.iterdir())), len(read_vectors(out))) == (2, 41)
