"""What a folder remembers of patients who are not in its corpus. It holds salted hashes, and no id."""

import hashlib
import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import pyarrow as pa

from longnote.errors import check_format
from longnote.io.database import Database, literal
from longnote.io.records import Records

FORMAT = 1

_SEPARATOR = "\x1f"


class MisfiledNote(NamedTuple):
    """A note of `owner` that lies, or once lay, under another patient."""

    owner: str
    note_id: str
    patient_id: str
    text_hash: str | None
    is_distinctive: bool  # whether its text alone tells it from that patient's own notes


@dataclass(frozen=True)
class ErasedPatients:
    """The patients whose rows a folder no longer reads."""

    salt: str
    patients: dict[str, list[str]]  # each patient's hash, with the hashes that tell their misfiled notes

    @classmethod
    def none(cls) -> Self:
        return cls(secrets.token_hex(16), {})

    @classmethod
    def read(cls, records: Records) -> Self:
        if not records.erased.exists():
            return cls.none()
        stored = records.erased.read_json()
        check_format(f"The list {records.erased}", stored["format"], FORMAT)
        return cls(stored["salt"], stored["patients"])

    def write(self, records: Records) -> None:
        records.erased.write_json({"format": FORMAT, "salt": self.salt, "patients": self.patients})

    def __contains__(self, patient_id: str) -> bool:
        return self.hash_of(patient_id) in self.patients

    def hash_of(self, patient_id: str) -> str:
        return self._hash("patient", patient_id)

    def adding(self, patient_ids: Iterable[str], misfiled: Iterable[MisfiledNote]) -> Self:
        """The list with these patients too, and with their notes that were filed under others."""
        added = {patient: set(self.patients.get(self.hash_of(patient), [])) for patient in patient_ids}
        for note in misfiled:
            added[note.owner].update(self._hashes_of_note(note))
        hashed = {self.hash_of(patient): sorted(notes) for patient, notes in added.items()}
        return replace(self, patients=self.patients | hashed)

    def only(self, patient_ids: Iterable[str]) -> Self:
        wanted = set(map(self.hash_of, patient_ids))
        return replace(self, patients={key: notes for key, notes in self.patients.items() if key in wanted})

    def without(self, patient_ids: Iterable[str]) -> Self:
        gone = set(map(self.hash_of, patient_ids))
        return replace(self, patients={key: notes for key, notes in self.patients.items() if key not in gone})

    def define_macro(self, database: Database) -> None:
        """Define `is_erased(note_id, patient_id, text_hash)`, which is true of an erased patient's row."""
        hashes = [*self.patients, *(key for notes in self.patients.values() for key in notes)]
        database.from_arrow(pa.table({"key": pa.array(hashes, pa.string())})).create("erased_hashes")
        tests = [self._is_listed("patient", "patient")]
        if any(self.patients.values()):
            tests.append(self._is_listed("id and patient", "note", "patient"))
            tests.append(self._is_listed("id and text", "note", "content"))
            tests.append(self._is_listed("patient and text", "patient", "content"))
        condition = " OR ".join(tests) if hashes else "false"
        database.execute(f"CREATE MACRO is_erased(note, patient, content) AS coalesce({condition}, false)")

    def _hashes_of_note(self, note: MisfiledNote) -> list[str]:
        """Any two of a note's id, patient and text tell it, since an export may change the third."""
        hashes = [self._hash("id and patient", note.note_id, note.patient_id)]
        if note.text_hash is not None:
            hashes.append(self._hash("id and text", note.note_id, note.text_hash))
            if note.is_distinctive:
                hashes.append(self._hash("patient and text", note.patient_id, note.text_hash))
        return hashes

    def _hash(self, kind: str, *values: str) -> str:
        return hashlib.sha256(_SEPARATOR.join([self.salt, kind, *values]).encode()).hexdigest()

    def _is_listed(self, kind: str, *values: str) -> str:
        """SQL for whether the list has the `_hash` of these columns."""
        joined = f" || {literal(_SEPARATOR)} || ".join([literal(self.salt), literal(kind), *values])
        return f"sha256({joined}) IN (FROM erased_hashes)"


@dataclass(frozen=True)
class FormerPatients:
    """Those whose notes left the corpus, or never entered it, but who may be in the store or in a result.

    By them `erase` tells such a patient from a mistyped id.
    """

    records: Records

    def among(self, patient_ids: Collection[str]) -> set[str]:
        erased = ErasedPatients.read(self.records)
        hashes = self._hashes()
        return {patient for patient in patient_ids if erased.hash_of(patient) in hashes}

    def add(self, patient_ids: Collection[str]) -> None:
        if not patient_ids:
            return
        erased = ErasedPatients.read(self.records)
        erased.write(self.records)  # for its salt
        hashes = self._hashes().union(map(erased.hash_of, patient_ids))
        self.records.former_patients.write_table(pa.table({"hash": sorted(hashes)}))

    def _hashes(self) -> set[str]:
        file = self.records.former_patients
        return set(file.read_table()["hash"].to_pylist()) if file.exists() else set()
