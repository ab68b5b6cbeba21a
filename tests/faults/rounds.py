"""One round is one output folder, taken through a few faults to its result."""

import os
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

from tests.faults.site import Bucket, Folder, Nodes, small_disk
from tests.faults.workloads import workloads
from tests.support import s3

_PATIENCE_SECONDS = 900
_MAY_END_A_RUN = ("driver", "disk", "object store", "truncated part")


def disturb(folder, names, faults, seed):
    """Counts the faults by workload, kind, and whether they ended the run."""
    s3.point_clients_at_loopback()
    nodes, tally, rng = Nodes(), Counter(), random.Random(seed)
    try:
        for name, workload in ((name, each) for name, each in workloads(folder).items() if name in names):
            expected = Round(
                nodes, workload, Folder(Path(tempfile.mkdtemp(dir=folder))), folder / "log", rng
            ).finish()
            left = rng.sample(faults, len(faults))
            for _ in range(3 * len(faults)):
                if left:
                    tally.update(
                        (name, *each) for each in _round(nodes, workload, left, expected, folder, rng)
                    )
            assert not left, f"runs kept ending before {left}"
    finally:
        nodes.cluster.shutdown()
    return tally


def _round(nodes, workload, left, expected, folder, rng):
    """Takes from `left` the faults that it gets to."""
    path, on_s3 = Path(tempfile.mkdtemp(dir=folder)), left[0] == "object store"
    excluded = ("disk", "truncated part") if on_s3 else ("object store",)
    planned = [fault for fault in left if fault not in excluded]
    with ExitStack() as stack:
        if on_s3:
            stack.callback((storage := Bucket(path)).cut_off)
        else:
            storage = stack.enter_context(small_disk(path)) if "disk" in planned else Folder(path)
        run = Round(nodes, workload, storage, folder / "log", rng)
        stack.callback(run.kill_driver)
        for fault in planned:
            if not run.suffer(fault):
                break
            left.remove(fault)
        exact, numbers = run.finish()
    assert exact == expected[0]
    np.testing.assert_allclose(numbers, expected[1], atol=1e-5, rtol=0)
    print(f"{workload.command}: equal after {run.suffered}", flush=True)
    return run.suffered


class Round:
    def __init__(self, nodes, workload, storage, log, rng):
        self.nodes, self.workload, self.storage, self.log, self.rng = nodes, workload, storage, log, rng
        self.suffered = []
        self.excuse = None  # the latest fault that the running driver need not outlive
        self.process = nodes.start_driver(workload, storage.out, log)

    def suffer(self, fault):
        """Soon after the run next stores something. False if it finished first."""
        stored = self._parts()
        if not self._wait(lambda: self._parts() - stored):
            return False
        moment = time.monotonic() + self.rng.uniform(0, 0.7)
        if not self._wait(lambda: time.monotonic() > moment) or self._is_published():
            return False
        if getattr(self, fault.replace(" ", "_"))() is False:
            return False
        self.suffered.append([fault, False])
        if fault in _MAY_END_A_RUN:
            self.excuse = self.suffered[-1]
        return True

    def finish(self):
        self._wait(lambda: False)
        assert self._is_published()
        return self.workload.result(self.storage.fetched())

    def kill_driver(self):
        self.process.kill()
        self.process.join()

    def actor(self):
        if not (workers := self.nodes.processes(self.workload.worker)):
            return False
        with suppress(psutil.Error):
            self.rng.choice(workers).kill()
        return True

    def node(self):
        busy = [node for node in self.nodes.workers if self.nodes.processes(self.workload.worker, node)]
        return bool(busy) and self.nodes.replace(self.rng.choice(busy))

    def driver(self):
        self.kill_driver()

    def disk(self):
        filler = self.storage.path / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        self.process.join(self.rng.uniform(3, 12))
        filler.unlink()

    def object_store(self):
        self.storage.cut_off()
        self.process.join(self.rng.uniform(3, 12))
        self.storage.connect()

    def truncated_part(self):
        """A checkpoint is read only on resuming, so that is made to happen."""
        if self.workload.parts.endswith("state.pt"):
            self.kill_driver()
        part = self.rng.choice(sorted(self._parts()))
        os.truncate(part, self.rng.randrange(Path(part).stat().st_size))

    def second_run(self):
        """The first is paused meanwhile on a folder, or it could finish and rightly let the second in."""
        first = psutil.Process(self.process.pid)
        with ExitStack() as stack:
            if isinstance(self.storage, Folder):
                first.suspend()
                stack.callback(first.resume)
            second = self.nodes.start_driver(self.workload, self.storage.out, self.log)
            second.join(_PATIENCE_SECONDS)
        assert second.exitcode == 2 or self.process.exitcode is not None
        return second.exitcode == 2

    def _parts(self):
        return self.storage.files(self.workload.parts)

    def _is_published(self):
        return bool(self.storage.files(f"{self.workload.command}/summary.json"))

    def _wait(self, condition):
        """False if the run finished first. It may fail once after a fault that no run could outlive."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.exitcode != 0:
            assert time.monotonic() < deadline, f"stuck after {self.suffered}"
            if self.process.exitcode is not None:
                assert self.excuse, f"failed after {self.suffered}: {self.log.read_text()[-3000:]}"
                self.excuse[1], self.excuse = True, None
                self.process = self.nodes.start_driver(self.workload, self.storage.out, self.log)
            elif condition():
                return True
            time.sleep(0.1)
        return False
