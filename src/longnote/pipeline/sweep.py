"""Run a list of trials with Ray Tune.

A trial saves its own result under a hash of all that decides it, and the caller passes only those that
have none. So Tune's own state is never needed: a killed sweep resumes, and a wider grid runs what is new.
"""

import io
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeVar

from ray import tune

from longnote.errors import InputError, RedactedError, redacted, without_shown
from longnote.pipeline.host import quiet_libraries
from longnote.pipeline.ray_internals import ending_interrupted_trials
from longnote.pipeline.runtime import environment
from longnote.storage import Location

log = logging.getLogger(__name__)

T = TypeVar("T")

# What a trial reserves if Ray Train does its work: holding a CPU could leave the workers without one.
WAITING_TRIAL = [{"memory": 1.0}]
LOST_RESULT = "Its result was damaged after it was written."
_SECONDS_BETWEEN_LINES = 15
_RETRIES_AFTER_A_CRASH = 2


def run_sweep(
    run: Callable[[T], None],
    trials: Sequence[T],
    bundles: list[dict[str, float]],
    at_once: int | None,
    scratch: Location,
) -> dict[int, str]:
    """`bundles` holds a trial's own resources, then its workers'. Returns why trials failed, by position."""
    if not trials:
        return {}
    trainable = tune.with_parameters(_run_one, run=run, trials=trials)
    quiet = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}
    with (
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
                callbacks=[_Progress(len(trials))],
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
    return {position: without_shown(reason) for position, reason in failures.items() if reason}


def log_ending(failures: int, folder: Location) -> None:
    if failures:
        log.warning("%d trials failed; see %s. A rerun tries them again.", failures, folder / "failures.csv")
    log.info("The report is %s.", folder / "report.html")


def _run_one(config: dict[str, int], run: Callable[[T], None], trials: Sequence[T]) -> dict[str, Any]:
    """An exception is a result, since running again would not cure it. Tune retries crashes alone."""
    try:
        with redacted(), quiet_libraries():
            run(trials[config["position"]])
    except (InputError, RedactedError, MemoryError, OSError) as error:
        return {"position": config["position"], "failure": str(error) or type(error).__name__}
    return {"position": config["position"], "failure": ""}


class _Progress(tune.Callback):
    def __init__(self, total: int) -> None:
        self.total, self.done, self.last_line = total, 0, time.monotonic()

    def on_trial_complete(self, **info: Any) -> None:
        self.done += 1
        if self.done == self.total or time.monotonic() - self.last_line >= _SECONDS_BETWEEN_LINES:
            log.info("Trials: %d of %d", self.done, self.total)
            self.last_line = time.monotonic()
