"""The settings of a static model. They import nothing heavy."""

from pydantic import Field

from longnote.settings import Settings


class StaticSettings(Settings):
    panel = "A static model"

    dimensions: int = Field(1024, ge=8)
    """The length of a static model's vectors."""
    least_patients: int = Field(5, ge=2)
    """A word enters a static model's vocabulary only if the notes of this many patients hold it."""
