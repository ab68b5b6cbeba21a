import gc
import inspect
import os
import shutil
import uuid
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch
from hypothesis import settings

from longnote.cli import main
from longnote.engine.on_demand import has_cluster
from longnote.engine.runtime import ray_runtime
from longnote.io.environment import environment
from tests.support import s3
from tests.support.models import save_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Tiny models gain nothing from threads, and lose much while Ray's workers hold the cores.
torch.set_num_threads(1)

# Ray's workers give way to other processes, and would starve beside the other tests.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

# The tests must never reach a developer's own cluster.
os.environ.pop("RAY_ADDRESS", None)

# Nor a real object store. This comes before any Ray starts, so that its workers inherit it.
s3.point_clients_at_loopback()


def pytest_collection_modifyitems(items):
    """Mark what `make test-fast` leaves out. A test that starts processes of its own says so itself."""
    for item in items:
        if {"shared_ray", "s3_server"} & set(item.fixturenames) or item.path.parent.name in (
            "jobs",
            "faults",
        ):
            item.add_marker("cluster")
    gc.freeze()  # some libraries collect after every call, and each time would search all of torch


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with _seeing_ray("shared_ray" in item.fixturenames):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with _seeing_ray("shared_ray" in inspect.signature(item.function).parameters):
        return (yield)


def _seeing_ray(is_asked_for):
    """Small work stays in the driver, as a user's would, unless the test or its fixture asks for the shared Ray."""
    # Both ways are patched, since a fixture's own patch puts back whichever it met.
    return patch("longnote.engine.on_demand.has_cluster", has_cluster if is_asked_for else bool)


@pytest.fixture(scope="session")
def shared_ray(tmp_path_factory):
    with environment({"HF_ASSETS_CACHE": str(tmp_path_factory.mktemp("assets"))}), ray_runtime(cpus=2):
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A function from a family, and optionally positions and a seed, to a model folder."""

    @cache
    def build(family="bert", positions=512, seed=0):
        return save_tiny_model(tmp_path_factory.mktemp(family), family, positions, seed)

    return build


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not shutil.which("minio"):
        (pytest.fail if os.environ.get("LONGNOTE_REQUIRE_S3") else pytest.skip)(s3.MISSING)
    with s3.running_server(tmp_path_factory.mktemp("s3")) as filesystem:
        yield filesystem


@pytest.fixture
def bucket(s3_server):
    """The URI of a new, empty bucket."""
    s3_server.create_dir(name := uuid.uuid4().hex)
    return f"s3://{name}"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Outcome(exit_.value.code, *capsys.readouterr())

    return run
