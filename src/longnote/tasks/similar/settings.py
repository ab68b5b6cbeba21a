"""The settings of `similar`."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from longnote.engine.settings import EncodingRunSettings
from longnote.matcher.settings import MatcherSettings
from longnote.settings import Id


class SimilarSettings(MatcherSettings, EncodingRunSettings):
    """Find similar patients."""

    common = ("patient", "text", "all", "neighbours", "model")

    patient: Id | None = None
    """Find the neighbours of the patient with this id."""
    text: str | None = Field(None, exclude=True)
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
