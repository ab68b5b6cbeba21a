"""What `erase` and the features tell each other. `Command` lists the hooks that take these."""

from dataclasses import dataclass
from typing import NamedTuple

from longnote.corpus.erased import ErasedPatients
from longnote.corpus.parts import Corpus


class Claim(NamedTuple):
    """What a feature has on record about whose note this is."""

    note_id: str
    patient_id: str  # under whom it was filed
    right_patient_id: str | None
    is_misfiled: bool


@dataclass(frozen=True)
class Erasure:
    """One run of `erase` in one folder. The folder's own corpus is still the old one."""

    patient_ids: tuple[str, ...]  # if there are none, all goes that `remainder` lacks
    charts: set[str]  # those patients, and the others under whom their notes were filed
    erased: ErasedPatients  # those patients, with their misfiled notes
    remainder: Corpus
