import os
from functools import cache
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

from longnote.cli import main
from longnote.pipeline.runtime import ray_runtime
from tests.support.models import save_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Tiny models gain nothing from threads, and lose much while Ray's workers hold the cores.
torch.set_num_threads(1)

# The tests must never reach a developer's own cluster.
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="session")
def shared_ray():
    with ray_runtime(cpus=2):
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A function from a family, and optionally positions and a seed, to a model folder."""

    @cache
    def build(family="bert", positions=512, seed=0):
        return save_tiny_model(tmp_path_factory.mktemp(family), family, positions, seed)

    return build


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
