"""The matcher's settings. They import nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from longnote.corpus.memory import TableInput
from longnote.corpus.settings import SourceSettings
from longnote.encoders.settings import EncodingSettings
from longnote.settings import InputPath

Search = Literal["auto", "exact"]
MISFILE_RATE = 0.005  # assumed unless another is given


@dataclass(frozen=True)
class MatcherParameters:
    topics: int = 384
    shrinkage: float = 0.5  # of the covariance within charts; 1 leaves it unused
    emphasis: float = 0.3  # on the directions that tell charts apart
    candidates: int = (
        32  # the most other charts that a note is compared with, and as many again among its peers
    )


class MatcherSettings(EncodingSettings):
    panel = "The matcher"

    fitted: InputPath | None = None
    """The audit/model folder of an earlier audit: use its matcher, and fit none."""


class CheckingSettings(SourceSettings):
    panel = "The matcher"

    patients: TableInput | None = None
    """The registration table: patient_id, and any of given, family, name, birth_date, age, sex or gender, mrn."""
