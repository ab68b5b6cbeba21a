"""A Ray cluster of several nodes on loopback. It has a process of its own, apart from the tests' shared Ray."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from longnote.pipeline.runtime import quiet_environment

CHECKOUT = Path(__file__).parents[2]


class RunningCluster:
    def __init__(self, environment, address, dashboard):
        self.environment, self.address, self.dashboard = environment, address, dashboard

    def submit(self, script, *arguments):
        """Run the real `ray job submit` from the checkout, as the manual says to."""
        command = [sys.executable, "-m", "ray.scripts.scripts", "job", "submit", "--address", self.dashboard]
        command += ["--runtime-env", "jobs/runtime_env.yaml", "--", "python", script, *map(str, arguments)]
        return subprocess.run(
            command, cwd=CHECKOUT, env=self.environment, capture_output=True, text=True, timeout=500
        )

    def join(self, *arguments):
        """Run the command line with RAY_ADDRESS set."""
        command = [sys.executable, "-m", "longnote", *map(str, arguments)]
        environment = self.environment | {"RAY_ADDRESS": self.address}
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


@contextmanager
def local_cluster(*cpus_by_node):
    port = _free_port()
    with quiet_environment() as quiet:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | quiet | {"RAY_AUTH_TOKEN": secrets.token_hex(32), "PATH": path}
        command = [sys.executable, __file__, str(port), *map(str, cpus_by_node)]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as keeper:
            address = json.loads(next(line for line in keeper.stdout if line.startswith(b'"')))
            yield RunningCluster(environment, address, f"http://127.0.0.1:{port}")


def _free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def _keep_until_input_closes(port, head_cpus, *worker_cpus):
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 200 * 2**20}
    head = {
        "num_cpus": head_cpus,
        "include_dashboard": True,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": port,
        "dashboard_agent_listen_port": _free_port(),  # the default may be taken by the shared Ray
    }
    cluster = Cluster(initialize_head=True, head_node_args=head | small)
    try:
        for cpus in worker_cpus:
            # A folder of its own, or unpacking a job here would replace the running driver's files.
            cluster.add_node(num_cpus=cpus, temp_dir=tempfile.mkdtemp(dir=Path.home()), **small)
        print(json.dumps(cluster.address), flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _keep_until_input_closes(*map(int, sys.argv[1:]))
