"""Where faults happen: a cluster of three nodes on loopback, its drivers, and the storage that they write to."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import psutil
from pyarrow import fs
from ray.cluster_utils import Cluster

from tests.support import s3
from tests.support.cluster import free_port

_SMALL = {"object_store_memory": 100 * 2**20}
_QUICK_TO_NOTICE = {"health_check_initial_delay_ms": 1000, "health_check_period_ms": 1000}

# Each driver is a process of its own, forked from one that has done the imports.
_DRIVERS = multiprocessing.get_context("forkserver")
_DRIVERS.set_forkserver_preload(["tests.faults.preloaded"])


class Nodes:
    """A head that only drives, and two workers."""

    def __init__(self):
        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": _QUICK_TO_NOTICE}
        self.cluster = Cluster(initialize_head=True, head_node_args=head | _SMALL)
        self.workers = [self._add(), self._add()]

    def processes(self, title, node=None):
        """Only ever descendants of this cluster's own nodes."""
        found = []
        for each in [node] if node else self.workers:
            for child in psutil.Process(each.all_processes["raylet"][0].process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if " ".join(child.cmdline()).startswith(title):
                        found.append(child)
        return found

    def replace(self, node):
        """As when a spot machine vanishes, and the autoscaler starts another."""
        doomed = self.processes("", node)
        node.all_processes["raylet"][0].process.kill()
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        self.cluster.remove_node(node, allow_graceful=False)
        self.workers[self.workers.index(node)] = self._add()

    def start_driver(self, workload, out, log):
        driver = _DRIVERS.Process(
            target=_drive, args=(self.cluster.address, workload.command, workload.options, out, log)
        )
        driver.start()
        return driver

    def _add(self):
        """On a busy machine, Ray may give up on a node that is starting."""
        add = partial(self.cluster.add_node, num_cpus=1, wait=False, **_SMALL)
        for _ in range(3):
            with suppress(Exception):
                return add(dashboard_agent_listen_port=free_port())
        return add(dashboard_agent_listen_port=free_port())


def _drive(address, command, options, out, log):
    import longnote
    import longnote.io.leases

    with Path(log).open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ["RAY_ADDRESS"] = address
    longnote.io.leases.RENEWAL_SECONDS, longnote.io.leases.EXPIRY_SECONDS = 1, 15
    try:
        summary = getattr(longnote, command)(out=out, **options)
    except longnote.InputError as error:
        print(error, flush=True)
        sys.exit(2)
    sys.exit(1 if summary.get("trials_failed") else 0)


class Folder:
    def __init__(self, path):
        self.path, self.out = path, str(path / "out")

    def files(self, pattern):
        return {str(path) for path in Path(self.out).glob(pattern) if not path.name.startswith(".")}

    def fetched(self):
        return Path(self.out)


@contextmanager
def small_disk(path):
    """A file system of its own, which can be filled. Mounting it needs root."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", path], check=True)
    try:
        yield Folder(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


class Bucket:
    """On an S3 server that can be stopped and started again."""

    def __init__(self, path):
        self.path, self.name = path, uuid.uuid4().hex
        self.out = f"s3://{self.name}/out"
        self.connect()
        self.filesystem.create_dir(self.name)

    def connect(self):
        self.server = s3.running_server(self.path)
        self.filesystem = self.server.__enter__()

    def cut_off(self):
        self.server.__exit__(None, None, None)

    def files(self, pattern):
        with suppress(OSError):
            found = self.filesystem.get_file_info(fs.FileSelector(self.name, recursive=True))
            return {
                info.path
                for info in found
                if fnmatch(info.path, f"{self.name}/out/{pattern}") and info.is_file
            }
        return set()

    def fetched(self):
        return s3.download(self.out, Path(tempfile.mkdtemp(dir=self.path)) / "out")
