"""The matcher's design. It imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

Search = Literal["auto", "exact", "approximate"]


@dataclass(frozen=True)
class Design:
    topics: int = 384
    shrinkage: float = 0.5  # of the covariance within charts; 1 leaves it unused
    emphasis: float = 0.3  # on the directions that tell charts apart
    rivals: int = 32  # the most other charts that a note is compared with
    search: Search = "auto"
