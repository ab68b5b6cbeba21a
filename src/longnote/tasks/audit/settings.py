"""The settings of `audit`."""

from pydantic import Field, PositiveInt

from longnote.corpus.memory import TableInput
from longnote.engine.settings import EncodingRunSettings
from longnote.matcher.settings import MISFILE_RATE, CheckingSettings, MatcherSettings, Search
from longnote.settings import Several


class AuditSettings(MatcherSettings, CheckingSettings, EncodingRunSettings):
    """Find notes that may be misfiled."""

    panel = "Alerts"

    common = ("patients", "peer_column", "budget", "decisions", "excerpts", "fitted", "append", "language")

    peer_column: Several[str] = ()
    """Notes that share this column, such as an author or a ward, are those that get mixed up. Repeatable."""
    inherit: bool = True
    """Take --patients, --peer-column, --language and --model from the last audit in --out, unless they are given."""
    refit: bool = True
    """Fit a new matcher, unless --fitted gives one. --no-refit uses that of the last audit in --out."""
    misfile_rate: float = Field(MISFILE_RATE, gt=0, lt=0.5)
    """The share of the notes that you assume to be misfiled."""
    threshold: float = Field(0.2, gt=0, lt=1)
    """The suspicion, a probability, from which a note is an alert."""
    budget: PositiveInt | None = None
    """How many notes a reviewer can read. The list then holds that many, whatever the threshold."""
    decisions: TableInput | None = None
    """A table of note_id and decision (dismissed or confirmed), such as a filled-in copy of review.csv."""
    search: Search = "auto"
    """exact searches the whole corpus for every note. auto does so only for the suspects of a large one."""
    excerpts: bool = False
    """Put excerpts and shared terms in review.csv and the report, which then hold patient text."""
