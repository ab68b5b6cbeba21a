"""Join the Ray cluster that was given, or start a quiet one that ends with the command."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from longnote.errors import InputError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what binds Ray to loopback on Linux too
}
_OPTIONS = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def ray_runtime(cpus: int | None = None) -> Iterator[None]:
    """A Ray that the caller started stays as it is."""
    if ray.is_initialized():
        yield
    elif (address := os.environ.get("RAY_ADDRESS", "local")) not in ("local", ""):
        with _joined(address):
            yield
    else:
        with _embedded(cpus):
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
    try:
        ray.init(address=address, **_OPTIONS)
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
    was_routable = ray_constants.ENABLE_RAY_CLUSTER
    own = {
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # for this Ray alone, so none is written to disk
        "RAY_BACKEND_LOG_LEVEL": os.environ.get(
            "RAY_BACKEND_LOG_LEVEL", "fatal"
        ),  # or it prints false alarms
    }
    with quiet_environment() as quiet, environment(QUIET | own):
        AuthenticationTokenLoader.instance().reset_cache()
        ray_constants.ENABLE_RAY_CLUSTER = False  # read from the environment when Ray was imported
        try:
            with environment(quiet):
                ray.init(address="local", num_cpus=cpus, include_dashboard=False, **_OPTIONS)
            yield
        finally:
            ray.shutdown(wait_for_processes=True)
            ray_constants.ENABLE_RAY_CLUSTER = was_routable
            AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            if name in before:
                os.environ[name] = before[name]
            else:
                del os.environ[name]
