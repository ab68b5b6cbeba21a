"""Run a list of trials: in this process if they are few and small, and else with Ray Tune.

A trial saves its own result under a hash of all that decides it, and the caller passes only those that
have none. So Tune's own state is never needed: a killed sweep resumes, and a wider grid runs what is new.
"""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

import pandas as pd

from longnote.corpus.parts import Corpus
from longnote.engine.cluster import ON_THE_HEAD, check_shared, wait_for
from longnote.engine.on_demand import Runtime
from longnote.engine.trials import run_in_process
from longnote.errors import without_shown
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.progress import progress

log = logging.getLogger(__name__)

T = TypeVar("T")

# What a trial reserves if Ray Train does its work: holding a CPU could leave the workers without one.
# On a spot node, its loss would end a training whose workers are well.
WAITING_TRIAL = [{ON_THE_HEAD: 0.001}]
_LOST_RESULT = "Its result was damaged after it was written."
_SECONDS_OF_NFS_CACHE = 65
_MOST_TRIALS_HERE = 100
_MOST_TEXT_BYTES_HERE = 50_000_000  # summed over the trials


def prepare_for_trials(
    runtime: Runtime, workspace: Workspace, trials: int, notes: Corpus, cpus_each: int, wait_seconds: float
) -> None:
    """Start Ray if this many trials on these notes repay it, and refuse what could not run them."""
    resources: dict[str, float] = {"CPU": cpus_each}
    runtime.capacity().check_fits(resources)
    is_large = trials > _MOST_TRIALS_HERE or trials * notes.text_bytes() > _MOST_TEXT_BYTES_HERE
    # A trial may be what killed the last run. On Tune, it takes only its own worker with it.
    if is_large or (trials and workspace.follows_a_kill):
        runtime.start()
    if runtime.is_started:
        wait_for(resources, wait_seconds)
        check_shared(workspace.scratch)  # after the wait, since an autoscaler may have had no worker up


@dataclass
class Sweep(Generic[T]):
    """A study's trials: which are finished, what they gave, and why the others failed."""

    result_file: Callable[[T], Location]  # a table, which a trial writes last
    scratch: Location
    runtime: Runtime = field(default_factory=Runtime)
    failures: dict[T, str] = field(default_factory=dict)
    _results: dict[T, pd.DataFrame] = field(default_factory=dict)

    def unfinished(self, trials: Iterable[T]) -> list[T]:
        """Those of the trials that have no result yet."""
        return [
            trial
            for trial in trials
            if trial not in self._results and not self.result_file(trial).holds_table()
        ]

    def run(
        self,
        work: Callable[[T], None],
        trials: Sequence[T],
        bundles: list[dict[str, float]],
        at_once: int | None,
    ) -> None:
        """Run these unfinished trials, and note why any of them leaves no result."""
        failures = attempt_trials(self.runtime, work, trials, bundles, at_once, self.scratch)
        wait_until_visible([self.result_file(trial) for trial in trials if trial not in failures])
        self.failures |= {trial: failures.get(trial, _LOST_RESULT) for trial in self.unfinished(trials)}

    def results(self, trials: Iterable[T]) -> dict[T, pd.DataFrame]:
        """The table of each of these trials that has finished. A file is read once."""
        wanted = list(trials)
        for trial in wanted:
            if trial not in self._results and (file := self.result_file(trial)).holds_table():
                self._results[trial] = file.read_table().to_pandas()
        return {trial: self._results[trial] for trial in wanted if trial in self._results}


def wait_until_visible(files: list[Location]) -> None:
    """Wait for files that other nodes have written. NFS goes on saying that a name is missing for up to a minute."""
    deadline = time.monotonic() + _SECONDS_OF_NFS_CACHE
    while (files := [file for file in files if not file.exists()]) and time.monotonic() < deadline:
        time.sleep(0.5)


def attempt_trials(
    runtime: Runtime,
    work: Callable[[T], None],
    trials: Sequence[T],
    bundles: list[dict[str, float]],
    at_once: int | None,
    scratch: Location,
) -> dict[T, str]:
    """Run each trial, on Tune if Ray has been started, and return why any failed.

    `bundles` holds a trial's own resources, then its workers'.
    """
    if not trials:
        return {}
    finished = count(1)
    with progress("Trials", len(trials)) as advance:

        def count_one() -> None:
            advance(1, f"{next(finished)} of {len(trials)}")

        if runtime.is_started:
            from longnote.engine.tuning import run_on_tune  # slow to import

            reasons = run_on_tune(work, trials, bundles, at_once, scratch, count_one)
        else:
            reasons = run_in_process(work, trials, int(bundles[0]["CPU"]), count_one)
    for reason in dict.fromkeys(reasons):
        if reason != without_shown(reason):  # the caller writes the reasons to files
            log.warning("A trial failed: %s", reason)
    return {trial: without_shown(reason) for trial, reason in zip(trials, reasons, strict=True) if reason}
