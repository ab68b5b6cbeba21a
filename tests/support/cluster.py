"""A Ray cluster of several nodes on loopback. It has a process of its own, apart from the tests' shared Ray."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).parents[2]


class RunningCluster:
    def __init__(self, environment, address, dashboard):
        self.environment, self.address, self.dashboard = environment, address, dashboard

    def submit(self, script, *arguments, timeout=500):
        """Run the real `ray job submit` from the checkout, as the manual says to."""
        command = [sys.executable, "-m", "ray.scripts.scripts", "job", "submit", "--address", self.dashboard]
        command += ["--runtime-env", "jobs/runtime_env.yaml", "--", "python", script, *map(str, arguments)]
        return subprocess.run(
            command, cwd=CHECKOUT, env=self.environment, capture_output=True, text=True, timeout=timeout
        )

    def join(self, *arguments, module="longnote"):
        """Run the command line with RAY_ADDRESS set."""
        command = [sys.executable, "-m", module, *map(str, arguments)]
        environment = self.environment | {"RAY_ADDRESS": self.address}
        return subprocess.run(
            command, cwd=CHECKOUT, env=environment, capture_output=True, text=True, timeout=500
        )


@contextmanager
def local_cluster(*cpus_by_node, may_add_gpu_nodes=0, python=sys.executable):
    """With `may_add_gpu_nodes`, Ray's own autoscaler starts them, as processes of this machine."""
    from longnote.engine.runtime import quiet_environment  # not above: the nodes may lack longnote

    port = free_port()
    with quiet_environment() as quiet:
        path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | quiet | {"RAY_AUTH_TOKEN": secrets.token_hex(32), "PATH": path}
        # Ray finds a job's cluster by a file in this folder, which any other cluster would overwrite.
        environment["RAY_TMPDIR"] = quiet["HOME"]
        command = [python, __file__, str(port), str(may_add_gpu_nodes), *map(str, cpus_by_node)]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as keeper:
            address = json.loads(next(line for line in keeper.stdout if line.startswith(b'"')))
            yield RunningCluster(environment, address, f"http://127.0.0.1:{port}")


def python_without_longnote(folder):
    """An interpreter with this one's libraries, as in a node's image, to which only a job can bring longnote."""
    venv.create(folder, symlinks=True)
    [own] = Path(folder).glob("lib/*/site-packages")
    (own / "borrowed.pth").write_text("\n".join(path for path in sys.path if path.endswith("site-packages")))
    python = Path(folder, "bin/python")
    assert subprocess.run([python, "-c", "import longnote"], cwd=folder, capture_output=True).returncode
    return str(python)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def _keep_until_input_closes(port, gpu_nodes, head_cpus, *worker_cpus):
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 200 * 2**20}
    head = {
        "num_cpus": head_cpus,
        "include_dashboard": True,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": port,
        "dashboard_agent_listen_port": free_port(),  # the default may be taken by the shared Ray
    }
    cluster = Cluster(initialize_head=True, head_node_args=head | small | _autoscaling(gpu_nodes, small))
    try:
        for cpus in worker_cpus:
            # A folder of its own, or unpacking a job here would replace the running driver's files.
            cluster.add_node(num_cpus=cpus, temp_dir=tempfile.mkdtemp(dir=Path.home()), **small)
        print(json.dumps(cluster.address), flush=True)
        sys.stdin.read()
    finally:
        descendants = psutil.Process().children(recursive=True)
        cluster.shutdown()
        for process in descendants:  # the autoscaler's nodes, of which `cluster` knows nothing
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _autoscaling(gpu_nodes, small):
    """The head's arguments. Ray's AutoscalingCluster is no use here: it stops every Ray on the machine."""
    if not gpu_nodes:
        return {}
    from ray.autoscaler._private.fake_multi_node import node_provider as fake

    port, file = free_port(), Path.home() / "autoscaling.yaml"
    # As an external provider, since Ray's wheel lacks the defaults of the type "fake_multinode".
    provider = {"type": "external", "module": f"{fake.__name__}.FakeMultiNodeProvider"}
    provider |= {"gcs_address": f"127.0.0.1:{port}", "launch_multiple": True}
    provider |= dict.fromkeys(
        ["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True
    )
    kinds = {
        fake.FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1} | small, "node_config": {}, "max_workers": gpu_nodes},
    }
    config = {"cluster_name": "test", "max_workers": gpu_nodes, "provider": provider, "auth": {}}
    config |= {f"{step}_commands": [] for step in ("initialization", "setup", "head_setup", "worker_setup")}
    config |= {
        "file_mounts": {},
        "cluster_synced_files": [],
        "idle_timeout_minutes": 5,
        "upscaling_speed": 1.0,
    }
    file.write_text(
        json.dumps(config | {"available_node_types": kinds, "head_node_type": fake.FAKE_HEAD_NODE_TYPE})
    )
    os.environ.update(RAY_FAKE_CLUSTER="1", RAY_enable_autoscaler_v2="1", AUTOSCALER_UPDATE_INTERVAL_S="1")
    own_id = dict.fromkeys(
        ["RAY_OVERRIDE_NODE_ID_FOR_TESTING", "RAY_CLOUD_INSTANCE_ID"], fake.FAKE_HEAD_NODE_ID
    )
    return {"autoscaling_config": str(file), "gcs_server_port": port, "env_vars": own_id}


if __name__ == "__main__":
    _keep_until_input_closes(*map(int, sys.argv[1:]))
