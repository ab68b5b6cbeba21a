"""What `adapt` asks of a way to adapt a model."""

from abc import ABC, abstractmethod
from functools import cached_property

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.tasks.adapt.charts import Charts
from longnote.training.provenance import patients_seen


class Method(ABC):
    """Trains a model. The command chooses the patients, measures the model, records whom it saw, and publishes it."""

    name: str
    kept: Location  # for what a rerun resumes from. The command names it, and deletes it at the end
    start: Checkpoint | None = None  # the model that it adapts, whose record of patients is carried over
    refits = (
        False  # whether it is cheap enough to train again once it is measured, with the held-out patients
    )

    @abstractmethod
    def describe(self) -> Summary:
        """All that decides the model, apart from the notes and `start`."""

    @abstractmethod
    def train(self, charts: Charts, workspace: Workspace, folder: Location) -> Summary:
        """Write a sentence-transformers model to `folder`, and return facts for the summary."""

    @cached_property
    def seen_before(self) -> set[str]:
        """The hashed ids of the patients that `start` was trained on."""
        return patients_seen(self.start) if self.start else set()

    def untrained(self, spare: Location) -> str:
        """The model before `train`, by id or folder. It is asked for afterwards, and may be written to `spare`."""
        assert self.start is not None
        return self.start.location.uri if self.start.location else self.start.name
