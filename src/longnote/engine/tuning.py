"""Run trials with Ray Tune."""

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeVar

from ray import tune

from longnote.engine.ray_internals import ending_interrupted_trials
from longnote.engine.trials import attempt
from longnote.io.environment import environment
from longnote.io.storage import Location

T = TypeVar("T")

_RETRIES_AFTER_A_CRASH = 2
_CRASHED = "Its worker died each time, perhaps for lack of memory."


def run_on_tune(
    work: Callable[[T], None],
    trials: Sequence[T],
    bundles: list[dict[str, float]],
    at_once: int | None,
    scratch: Location,
    count_one: Callable[[], None],
) -> list[str]:
    """Return why each trial failed, or "". `bundles` holds a trial's own resources, then its workers'."""
    trainable = tune.with_parameters(_run_one, work=work, trials=trials)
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
                callbacks=[_Counting(count_one)],
                verbose=0,
            ),
        ).fit()
    reasons = [_CRASHED] * len(trials)
    for result in results:
        if result.error is None and "failure" in result.metrics:
            reasons[result.metrics["position"]] = result.metrics["failure"]
    return reasons


def _run_one(config: dict[str, int], work: Callable[[T], None], trials: Sequence[T]) -> dict[str, Any]:
    position = config["position"]
    return {"position": position, "failure": attempt(work, trials[position])}


class _Counting(tune.Callback):
    def __init__(self, count_one: Callable[[], None]) -> None:
        self.count_one = count_one

    def on_trial_complete(self, **info: Any) -> None:
        self.count_one()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune saves its callbacks, and a progress bar cannot be saved
