"""The settings of `find`."""

from typing import Final, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from longnote.corpus.filters import FilterSettings
from longnote.corpus.memory import TableInput
from longnote.corpus.settings import CutOffSettings, QueryFileSettings
from longnote.io.settings import FolderSettings, MemorySettings
from longnote.settings import InputPath, Settings, Several

COUNTED_BY_DEFAULT: Final = ("affirmed", "uncertain")


class LanguageSettings(Settings):
    panel = "Language"

    language: str | None = Field(None, pattern="^[a-z]{2}$")
    """The two-letter code of the notes' language, for word forms and statuses. By default, the notes show it."""
    cues: InputPath | None = None
    """A file of further phrases that give a mention its status."""


class _ExampleFileSettings(Settings):
    panel = "Reading --examples"

    prediction_time_column: str | None = None
    """The column of --examples after which no note counts. With `none`, every note does."""
    patient_id_column: str | None = None
    """The column that holds the patient id."""
    encounter_id_column: str | None = None
    """The column that holds the admission or visit id."""
    date_format: Several[str] = ()
    """A strptime pattern for dates that could be read two ways, such as '%d/%m/%Y %H:%M'. Repeatable."""
    time_zone: str | None = None
    """The zone of times that have no offset, such as Europe/Paris or UTC. Needed where other times have one."""


class FindSettings(
    FilterSettings, LanguageSettings, QueryFileSettings, _ExampleFileSettings, MemorySettings, FolderSettings
):
    """Find every patient whose notes match a query, and count them."""

    arguments = ("query",)
    common = ("queries", "status", "examples", "lookback_days")

    query: str | None = Field(None, exclude=True)
    """Words, "phrases", OR, NOT, brackets and * within a word. It is not recorded."""
    queries: TableInput | None = None
    """A table of query_id and text. Each query becomes a column of find/patients.csv."""
    status: Several[Literal["affirmed", "uncertain", "negated", "hypothetical", "family", "all"]] = Field(
        COUNTED_BY_DEFAULT, min_length=1
    )
    """Which mentions count. Repeatable."""
    examples: TableInput | None = None
    """A table of `patient_id`, and optionally `encounter_id` and `prediction_time`. Each row gets its own result."""
    lookback_days: PositiveInt | None = None
    """With --examples, use only the notes of this many days before each row's prediction time."""
    forms: bool = True
    """Print the forms that each word matched. They are words of the notes, so turn this off where output is logged."""
    cpus: PositiveInt | None = None
    """The CPUs to use on this machine. By default, all. No effect on a cluster."""

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if (self.query is None) == (self.queries is None):
            raise ValueError("Give either a QUERY or --queries FILE")
        return self

    def cut_off(self) -> CutOffSettings:
        """The settings by which every command reads --examples."""
        names = ["examples", "lookback_days", "encoding", *_ExampleFileSettings.model_fields]
        return CutOffSettings.load(**{name: getattr(self, name) for name in names})
