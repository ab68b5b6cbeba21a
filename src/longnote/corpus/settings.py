"""How the user's notes table is read."""

from collections.abc import Sequence
from typing import Literal, Self, TypedDict
from zoneinfo import available_timezones

from pydantic import Field, PositiveInt, field_validator, model_validator

from longnote.corpus.memory import TableInput
from longnote.io.settings import FolderSettings, MemorySettings
from longnote.settings import Settings, Several

NO_COLUMN = "none"  # in place of a column's name: the table has no such field


class SourceSettings(MemorySettings):
    panel = "Reading the notes"

    notes: TableInput | None = None
    """A table, a folder or glob of tables, or the folder of an export. By default, the corpus of --out."""
    append: bool = False
    """Add these notes to the folder's corpus, replacing those of the same id."""
    replace: bool = False
    """Make these notes the folder's corpus, even if that drops notes which it has now."""
    category: Several[str] = ()
    """Keep only notes of this category. Repeatable; case and outer blanks are ignored."""
    require_categories: bool = True
    """Refuse a --category that no note has. Otherwise that is a warning, as long as another matches."""
    text_column: str | None = None
    """The column that holds the text."""
    patient_id_column: str | None = None
    """The column that holds the patient id."""
    note_id_column: str | None = None
    """The column that holds the note id. Without one, or with `none`, ids are derived from the content."""
    encounter_id_column: str | None = None
    """The column that holds the admission or visit id."""
    charttime_column: str | None = None
    """The column that holds the time a note describes."""
    chartdate_column: str | None = None
    """The column that holds the date a note describes."""
    storetime_column: str | None = None
    """The column that holds the time a note was saved."""
    category_column: str | None = None
    """The column that holds the kind of note."""
    is_error_column: str | None = None
    """The column that flags notes entered in error."""
    line_column: str | None = None
    """The column that numbers the pieces of a note, such as Epic's LINE. They are joined in its order."""
    version_column: str | None = None
    """The column that numbers or dates the versions of a note. The highest is kept."""
    keep_column: Several[str] = ()
    """Carry this column into the corpus, as text. Repeatable."""
    null: Several[str] = ()
    """A further word that stands for a missing value in every column, such as unknown. Repeatable."""
    keep_markup: bool = False
    """Store notes that are RTF or HTML documents as they are, and not just their text."""
    date_format: Several[str] = ()
    """A strptime pattern for dates that could be read two ways, such as '%d/%m/%Y %H:%M'. Repeatable."""
    time_zone: str | None = None
    """The zone of times that have no offset, such as Europe/Paris or UTC. Needed where other times have one."""
    encoding: str = "utf-8"
    """The encoding of CSV, TSV and text files, such as cp1252, latin-1 or utf-16."""
    quotes: Literal["auto", "csv", "backslash", "none"] = "auto"
    """csv: a " encloses a field. backslash: so does it, and \\" is a quote, as in Spark. none: it is plain text.
    auto is csv, but refuses a TSV that looks unquoted."""
    sheet: Several[str] = ()
    """Read this sheet of a workbook of notes, even if it is hidden, and no other. Repeatable."""
    patient_folder_level: int | None = Field(default=None, ge=1)
    """Which folder above a text file names its patient: 1 in NOTES/patient/visit/, 2 in NOTES/ward/patient/."""
    allow_incomplete: bool = False
    """Accept an export that is known to be partial or cut, such as one page of a FHIR search."""

    @field_validator("time_zone")
    @classmethod
    def _check_zone(cls, zone: str | None) -> str | None:
        # EST is a zone too, but one without summer time.
        if zone not in (None, "UTC") and not ("/" in str(zone) and zone in available_timezones()):
            raise ValueError("give UTC or a place, such as America/New_York")
        return zone

    @property
    def joins_lines(self) -> bool:
        return self.line_column not in (None, NO_COLUMN)

    def column_of(self, field: str) -> str | None:
        """The column that the user named for a field, if there is a flag for that."""
        return getattr(self, f"{field}_column", None)


class ExampleSettings(SourceSettings):
    """For commands that take a table of labels or examples beside the notes."""

    prediction_time_column: str | None = None
    """The column of the labels or examples after which no note counts. With `none`, every note does."""


class CutOffSettings(ExampleSettings):
    """For commands that can answer as of a time, in place of from whole charts."""

    panel = "As of a time"

    examples: TableInput | None = None
    """A table of `patient_id`, and optionally `encounter_id` and `prediction_time`. Each row gets its own result."""
    lookback_days: PositiveInt | None = None
    """With --examples, use only the notes of this many days before each row's prediction time."""

    @model_validator(mode="after")
    def _needs_examples(self) -> Self:
        if self.examples is None and (self.lookback_days or self.prediction_time_column):
            raise ValueError("--lookback-days and --prediction-time-column need --examples")
        return self


class ReadingOptions(TypedDict, total=False):
    """Those of `SourceSettings` that apply to a table in memory, as keywords of the library's methods."""

    category: str | Sequence[str]
    date_format: str | Sequence[str]
    time_zone: str
    text_column: str
    patient_id_column: str
    note_id_column: str
    encounter_id_column: str
    charttime_column: str
    chartdate_column: str
    storetime_column: str
    is_error_column: str
    category_column: str
    line_column: str
    version_column: str
    null: str | Sequence[str]
    keep_markup: bool
    allow_incomplete: bool


class ExampleOptions(ReadingOptions, total=False):
    """The same for `ExampleSettings`."""

    prediction_time_column: str


class CorpusSettings(FolderSettings, SourceSettings):
    """What every command that takes notes has."""

    arguments = ("notes",)


class QueryFileSettings(Settings):
    panel = "Reading --queries"

    encoding: str = "utf-8"
    """The encoding of CSV and TSV files, such as cp1252."""
    quotes: Literal["auto", "csv", "backslash", "none"] = "auto"
    """How --queries encloses its fields. With none, each " belongs to its query, as in a file typed by hand."""


class HoldoutSettings(Settings):
    panel = "The test set"

    splits: TableInput | None = None
    """A table of `patient_id` and `split`: train, validation or test. It takes the place of --test-share."""
    test_share: float = Field(0.1, ge=0, lt=1)
    """The share of patients in the fixed test set, chosen by a hash of their ids."""
