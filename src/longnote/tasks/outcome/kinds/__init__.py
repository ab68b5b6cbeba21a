"""The kinds of outcome. A kind is one class in a file of this folder, and one entry here."""

from dataclasses import dataclass
from typing import Any

from longnote.tasks.outcome.kinds.base import OutcomeKind
from longnote.tasks.outcome.kinds.binary import Binary
from longnote.tasks.outcome.kinds.multiclass import Multiclass
from longnote.tasks.outcome.kinds.numeric import Numeric
from longnote.tasks.outcome.kinds.survival import Survival

KINDS: dict[str, type[OutcomeKind]] = {kind.name: kind for kind in (Binary, Multiclass, Numeric, Survival)}


@dataclass(frozen=True)
class Outcome:
    """What to predict. Its label lies in the column of its name."""

    name: str
    kind: OutcomeKind
    time_column: str | None = None
    time_unit: str | None = None  # such as days, if it is known

    @property
    def unit(self) -> str:
        """Words for the unit of its times."""
        return self.time_unit or f"units of {self.time_column}"


def kind_from(name: str = Binary.name, **state: Any) -> OutcomeKind:
    """The kind that `OutcomeKind.describe` described."""
    return KINDS[name](**state)
