"""What the driver tells each encoding worker, and what a worker reports of each shard."""

from dataclasses import dataclass

from longnote.corpus.parts import Corpus
from longnote.encoders.calibration import Calibration
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.plan import Plan
from longnote.engine.hardware import Workers
from longnote.io.storage import Location
from longnote.io.store import Kind, VectorSet


@dataclass(frozen=True)
class Assignment:
    """All that an encoding actor needs. Text and vectors go between it and storage, never through Ray."""

    corpus: Corpus
    plan: Plan
    recipe: Recipe
    precision: str
    token_budget: int | None
    vector_sets: dict[Kind, VectorSet]
    workers: Workers
    attempts: Location
    calibration: Calibration | None = None
    cache_mb: int = 0


@dataclass(frozen=True)
class ShardDone:
    """What an actor reports of a shard that it has encoded."""

    node: str
    texts: int
    text_bytes: int
    tokens: int
    tokens_encoded: int
    seconds: float
    crashing: str  # the hashes of the texts that were left out, between blanks
    warning: str = ""  # for the driver to show, since a worker's log is not shown
