"""The settings that say what the columns of the labels are. They import nothing heavy."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, model_validator

from longnote.corpus.memory import TableInput
from longnote.settings import Settings, Several


class LabelSettings(Settings):
    panel = "The labels"

    labels: TableInput | None = None
    """A table of `patient_id`, label columns, and optionally `encounter_id` and `prediction_time`. Required."""
    outcome: Several[str] = ()
    """A label column to predict. Repeatable. By default, every binary column."""
    kind: Literal["auto", "binary", "multiclass", "numeric"] = "auto"
    """What kind of label each --outcome is. auto goes by its values."""
    event_column: str | None = None
    """For a time-to-event outcome: the column that is 1 if the event happened, and 0 if follow-up ended first."""
    time_column: str | None = None
    """The time from the prediction to that event or end, in any unit; or its date."""
    time_unit: Literal["hours", "days", "weeks", "months", "years"] | None = None
    """What the report calls that unit. By default, as the column's values or name say."""
    event_value: Several[Annotated[str, BeforeValidator(str)]] = ()
    """A value of --event-column that means the event, such as 0 in a censoring flag. Repeatable."""
    censor_time_column: str | None = None
    """The time at which follow-up ended, if --time-column holds only the times of the events."""
    horizon: Several[PositiveFloat] = ()
    """A time at which to report AUROC and calibration. Repeatable. By default, about the median time of the events."""
    covariate: Several[str] = ()
    """A column of numbers or categories that every method gets beside the notes. Repeatable."""
    subgroup: Several[str] = ()
    """A column of the labels to break results down by. Repeatable. By default, numbers and short categories."""

    @model_validator(mode="after")
    def _is_whole_follow_up(self) -> Self:
        is_asked = self.event_column or self.time_column or self.horizon or self.event_value
        if (is_asked or self.censor_time_column or self.time_unit) and not (
            self.event_column and self.time_column
        ):
            raise ValueError("A time-to-event outcome needs both --event-column and --time-column")
        return self
