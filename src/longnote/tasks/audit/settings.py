"""The settings of the audit and of the search for similar patients. They import nothing heavy."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from longnote.models.matcher.settings import Search
from longnote.settings import Settings, Source

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def _refuse_number(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError("an id is text, so that 007 stays 007. Put it in quotes")
    return value


class MatcherOptions(Settings):
    fitted: Source | None = None
    """The audit/model folder of an earlier audit: use its matcher, and fit none."""
    search: Search = "auto"
    """How neighbours are found. auto is exact for a small corpus, and approximate where that would be slow."""


class AuditOptions(MatcherOptions):
    misfile_rate: float = Field(0.005, gt=0, lt=0.5)
    """The share of the notes that you assume to be misfiled."""
    threshold: float = Field(0.2, gt=0, lt=1)
    """The suspicion, a probability, from which a note is an alert."""
    budget: PositiveInt | None = None
    """How many notes a reviewer can read. The list then holds that many, whatever the threshold."""
    decisions: Source | None = None
    """A table of note_id and decision (dismissed or confirmed), such as a filled-in copy of review.csv."""
    excerpts: bool = False
    """Put excerpts and shared terms in review.csv and the report, which then hold patient text."""


class SimilarOptions(MatcherOptions):
    patient: Annotated[str | None, BeforeValidator(_refuse_number)] = None
    """Find the neighbours of the patient with this id."""
    text: str | None = None
    """Find the patients nearest to this text. It is not recorded."""
    all: bool = False
    """Find the neighbours of every patient."""
    neighbours: PositiveInt = 10
    """How many for each."""
    duplicates: bool = True
    """With --all, also list the pairs of charts that may be one person. It takes as long as an audit."""

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if (self.patient is not None) + (self.text is not None) + self.all != 1:
            raise ValueError("Give one of --patient ID, --text TEXT and --all")
        if self.text is not None and not self.text.strip():
            raise ValueError("--text is blank. Describe the patient that you look for")
        return self
