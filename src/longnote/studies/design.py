"""What every study's design tells."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic

from longnote.corpus.parts import Corpus
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.io.cache import Cache
from longnote.io.storage import Location
from longnote.studies.settings import StudyRunSettings
from longnote.studies.trial import T


@dataclass(frozen=True)
class Design(ABC, Generic[T]):
    """All that decides what a study's trials give. It is sent to workers, so it holds no text and no vectors."""

    settings: StudyRunSettings
    precision: str
    cache: Cache

    @property
    @abstractmethod
    def notes(self) -> Corpus:
        """The notes that the trials read."""

    @property
    @abstractmethod
    def language_models(self) -> Collection[Checkpoint]: ...

    @property
    @abstractmethod
    def test_patients(self) -> set[str]:
        """The ids of the patients whom any trial is tested on."""

    @abstractmethod
    def result_file(self, trial: T) -> Location:
        """The table of scores that a trial writes last, named by a hash of all that decides it."""
