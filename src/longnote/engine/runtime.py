"""Join the Ray cluster that was given, or start a quiet one that ends with the command."""

import logging
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from ray.exceptions import AuthenticationError

from longnote.engine import ray_internals
from longnote.engine.host import quiet_libraries, restoring_host
from longnote.errors import SHOW_ERRORS, InputError, StartError, shows_errors
from longnote.io.environment import environment

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what binds Ray to loopback on Linux too
}
_KEEP_ENVIRONMENT = {"SPT_NOENV": "1"}  # or a worker's title overwrites the HOME by which it is found
_OPTIONS = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def ray_runtime(cpus: int | None = None) -> Iterator[None]:
    """Have a quiet Ray for the length of the block. One that the caller started stays as it is."""
    with restoring_host(), quiet_libraries():
        if ray.is_initialized():
            yield
        elif (address := os.environ.get("RAY_ADDRESS", "local")) not in ("local", ""):
            with ray_internals.as_guest(), _joined(address):
                yield
        else:
            with ray_internals.as_guest(), _embedded(cpus):
                yield


@contextmanager
def quiet_environment() -> Iterator[dict[str, str]]:
    """Variables under which a Ray head listens on loopback only, and contacts nothing.

    A head asks cloud metadata addresses where it runs, even with usage statistics off, unless its home
    holds a cluster file. So it gets a private home, with links to the user's caches and credentials.
    """
    with tempfile.TemporaryDirectory(prefix="longnote-home-") as home:
        for entry in Path.home().glob(".*"):
            if entry.name != ".ray":
                Path(home, entry.name).symlink_to(entry)
        Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        yield {**QUIET, "HOME": home}


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise InputError(
            f"RAY_ADDRESS is {address}, which takes submitted jobs. Use `ray job submit`, or on a node of the "
            "cluster set RAY_ADDRESS to auto or to the head's host:port."
        )
    # A submitted job may set the variable itself, and Ray refuses it from both sides.
    passes_on = shows_errors() and SHOW_ERRORS not in os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")
    runtime_env = {"env_vars": {SHOW_ERRORS: "1"}} if passes_on else None
    try:
        with environment(_log_level()), ray_internals.without_log_level_notice():
            ray.init(address=address, runtime_env=runtime_env, **_OPTIONS)
    except (ConnectionError, ValueError, AuthenticationError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address} ({type(error).__name__}). "
            "Check RAY_ADDRESS and RAY_AUTH_TOKEN, or unset RAY_ADDRESS to run on this machine."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(cpus: int | None) -> Iterator[None]:
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}  # for this Ray alone, so none is written to disk
    with quiet_environment() as quiet, environment(QUIET | token | _log_level()), ray_internals.on_loopback():
        try:
            with (
                environment(quiet | _KEEP_ENVIRONMENT),
                ray_internals.without_log_level_notice(),
                _explaining_a_failed_start(),
            ):
                ray.init(address="local", num_cpus=cpus, include_dashboard=False, **_OPTIONS)
            yield
        finally:
            try:
                ray.shutdown(wait_for_processes=True)
            finally:
                ray_internals.end_processes(quiet["HOME"])


def _log_level() -> dict[str, str]:
    """At a lower level, Ray's native code prints false alarms."""
    return {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}


@contextmanager
def _explaining_a_failed_start() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray's time-out is a bare Exception. It has seen no note yet
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
        if re.search("timed? ?out|Failed to start GCS", reason, re.IGNORECASE):
            raise StartError(
                "Ray did not start in time, most likely because this machine is too busy or short of memory. "
                "Run the same command again when it is less loaded, or set RAY_ADDRESS to a running cluster."
            ) from None
        raise StartError(
            f"Ray did not start: {reason}. Put that right, and run the same command again."
        ) from None
