"""Run a list of trials with Ray Tune.

A trial saves its own result under a hash of all that decides it, and the caller passes only those that
have none. So Tune's own state is never needed: a killed sweep resumes, and a wider grid runs what is new.
"""

import io
import logging
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pandas as pd
from ray import tune

from longnote.engine.host import quiet_libraries
from longnote.engine.ray_internals import ending_interrupted_trials
from longnote.engine.runtime import environment
from longnote.errors import InputError, RedactedError, redacted, without_shown
from longnote.evaluation.trials import BaseTrial
from longnote.io.storage import Location
from longnote.progress import progress

log = logging.getLogger(__name__)

T = TypeVar("T", bound=BaseTrial)

# What a trial reserves if Ray Train does its work: holding a CPU could leave the workers without one.
WAITING_TRIAL = [{"memory": 1.0}]
_LOST_RESULT = "Its result was damaged after it was written."
_RETRIES_AFTER_A_CRASH = 2
_SECONDS_OF_NFS_CACHE = 65


@dataclass
class Sweep(Generic[T]):
    """A study's trials: which are finished, what they gave, and why the others failed."""

    result_file: Callable[[T], Location]  # a table, which a trial writes last
    scratch: Location
    failures: dict[T, str] = field(default_factory=dict)
    trials_run: int = 0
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
        """Run those of the trials that are neither finished nor known to fail."""
        left = [trial for trial in self.unfinished(trials) if trial not in self.failures]
        if trials:
            log.info("%d trials were done before; %d are left to run.", len(trials) - len(left), len(left))
        failures = run_on_tune(work, left, bundles, at_once, self.scratch)
        wait_until_visible([self.result_file(trial) for trial in left if trial not in failures])
        self.failures |= {trial: failures.get(trial, _LOST_RESULT) for trial in self.unfinished(left)}
        self.trials_run += len(left)

    def results(self, trials: Iterable[T]) -> dict[T, pd.DataFrame]:
        """The table of each of these trials that has finished. A file is read once."""
        wanted = list(trials)
        for trial in wanted:
            if trial not in self._results and (file := self.result_file(trial)).holds_table():
                self._results[trial] = file.read_table().to_pandas()
        return {trial: self._results[trial] for trial in wanted if trial in self._results}

    def failure_table(self) -> pd.DataFrame:
        """A row for each failed trial, with the reason."""
        return pd.DataFrame(trial.row | {"reason": reason} for trial, reason in self.failures.items())

    def log_ending(self, folder: Location) -> None:
        """Say where the report is, and whether trials failed."""
        if count := len(self.failures):
            log.warning("%d trials failed; see %s. A rerun tries them again.", count, folder / "failures.csv")
        log.info("The report is %s.", folder / "report.html")


def wait_until_visible(files: list[Location]) -> None:
    """Wait for files that other nodes have written. NFS goes on saying that a name is missing for up to a minute."""
    deadline = time.monotonic() + _SECONDS_OF_NFS_CACHE
    while (files := [file for file in files if not file.exists()]) and time.monotonic() < deadline:
        time.sleep(0.5)


def run_on_tune(
    run: Callable[[T], None],
    trials: Sequence[T],
    bundles: list[dict[str, float]],
    at_once: int | None,
    scratch: Location,
) -> dict[T, str]:
    """Run each trial, and return why any failed. `bundles` holds a trial's own resources, then its workers'."""
    if not trials:
        return {}
    trainable = tune.with_parameters(_run_one, run=run, trials=trials)
    quiet = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}
    with (
        progress("Trials", len(trials)) as advance,
        environment(quiet),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(io.StringIO()),
        ending_interrupted_trials(),
    ):
        results = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory(bundles)),
            param_space={"position": tune.grid_search(list(range(len(trials))))},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=at_once),
            run_config=tune.RunConfig(
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                failure_config=tune.FailureConfig(max_failures=_RETRIES_AFTER_A_CRASH),
                callbacks=[_Counting(advance, len(trials))],
                verbose=0,
            ),
        ).fit()
    failures = dict.fromkeys(range(len(trials)), "Its worker died each time, perhaps for lack of memory.")
    for result in results:
        if result.error is None and "failure" in result.metrics:
            failures[result.metrics["position"]] = result.metrics["failure"]
    for reason in dict.fromkeys(failures.values()):
        if reason != without_shown(reason):  # the caller writes the reasons to files
            log.warning("A trial failed: %s", reason)
    return {trials[position]: without_shown(reason) for position, reason in failures.items() if reason}


def _run_one(config: dict[str, int], run: Callable[[T], None], trials: Sequence[T]) -> dict[str, Any]:
    """An exception is a result, since running again would not cure it. Tune retries crashes alone."""
    try:
        with redacted(), quiet_libraries():
            run(trials[config["position"]])
    except (InputError, RedactedError, MemoryError, OSError) as error:
        return {"position": config["position"], "failure": str(error) or type(error).__name__}
    return {"position": config["position"], "failure": ""}


class _Counting(tune.Callback):
    def __init__(self, advance: Callable[[int, str], None], total: int) -> None:
        self.advance, self.remarks = advance, (f"{done} of {total}" for done in range(1, total + 1))

    def on_trial_complete(self, **info: Any) -> None:
        self.advance(1, next(self.remarks))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune saves its callbacks, and a progress bar cannot be saved
