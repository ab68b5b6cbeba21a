"""The filters that choose the notes in which `search` and `find` look."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator

from longnote.corpus.names import find
from longnote.errors import InputError, list_labels
from longnote.settings import Id, Settings, Several


class FilterSettings(Settings):
    panel = "Filters"

    since: date | None = None
    """Only notes of this day or later, such as 2024-01-31."""
    until: date | None = None
    """Only notes of this day or earlier."""
    category: Several[str] = ()
    """Only notes of this category. Repeatable; case and outer blanks are ignored."""
    where: Several[str] = ()
    """Only notes with this value in a kept column, such as ward=ICU. Repeatable."""
    patient: Several[Id] = ()
    """Only this patient's notes. Repeatable."""

    @field_validator("where")
    @classmethod
    def _name_a_column(cls, conditions: tuple[str, ...]) -> tuple[str, ...]:
        if not all("=" in condition for condition in conditions):
            raise ValueError("write it as COLUMN=VALUE")
        return conditions

    def wanted_labels(self, kept_columns: Sequence[str]) -> dict[str, list[str]]:
        """The values that `category` and each kept column may have, where that is limited."""
        values = {"category": list(self.category)}
        for name, _, value in (condition.partition("=") for condition in self.where):
            column = find(["category", *kept_columns], [name])
            if column is None:
                raise InputError(
                    f"The notes have no kept column '{list_labels([name])}'. They have: "
                    f"{list_labels(kept_columns) or 'none'}. Add one by giving the notes again with --keep-column."
                )
            values.setdefault(column, []).append(value)
        return {column: wanted for column, wanted in values.items() if wanted}


def label_key(value: str) -> str:
    """A value of `category` or of a kept column, in the form in which it is compared."""
    return value.strip().casefold()


def note_days(notes: pa.Table) -> pa.ChunkedArray:
    """The day as it was written, which a time in UTC may not fall on."""
    return pc.coalesce(notes["chartdate"], notes["charttime"].cast(pa.date32()))
