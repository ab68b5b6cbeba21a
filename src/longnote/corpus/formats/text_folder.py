"""Notes as text files: a folder for each patient, and a file for each note."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from longnote.corpus.formats.faults import LONGEST_ROW_BYTES, explaining_faults, unreadable
from longnote.corpus.formats.files import bare_name, name_those_left_out, open_text, suffix_of
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError

MARKED_UP = {".rtf", ".html", ".htm"}
_DOCUMENTS = {".pdf", ".doc", ".docx", ".odt"}


@dataclass(frozen=True)
class TextFolder:
    path: Path
    files: list[Path]
    patient_level: int  # 1 for the folders directly in `path`

    @classmethod
    def open(cls, path: Path, files: list[Path], settings: SourceSettings) -> Self:
        """Choose the notes among a folder's files. A document beside a .txt of its name is that note again."""
        texts = [file for file in files if suffix_of(file) == ".txt"]
        converted = set(map(bare_name, texts))
        others = [file for file in files if file.parent != path and bare_name(file) not in converted]
        notes = sorted([*texts, *(file for file in others if suffix_of(file) in MARKED_UP)])
        unread = [file for file in others if suffix_of(file) in _DOCUMENTS]
        if unread and not settings.allow_incomplete:
            raise InputError(
                f"The patients' folders hold {len(unread):,} documents that cannot be read, such as {unread[0]}. Save "
                "the text of each beside it as a .txt of the same name, or give --allow-incomplete to leave them out."
            )
        if settings.patient_folder_level is None:
            _refuse_unclear_level(path, notes)
        name_those_left_out(files, notes, str(path), "files of other formats")
        return cls(path, notes, settings.patient_folder_level or 1)

    def rows(self, encoding: str) -> Iterator[list[str]]:
        """Yield the note id, patient id and text of each file."""
        for path in self.files:
            name = path.relative_to(self.path)
            with explaining_faults(path), open_text(path, encoding) as file:
                text = file.read(LONGEST_ROW_BYTES + 1)
            if len(text) > LONGEST_ROW_BYTES:
                raise unreadable(path, f"it is over {LONGEST_ROW_BYTES // 10**6} MB. Split it, or remove it")
            patient = name.parts[self.patient_level - 1] if len(name.parts) > self.patient_level else ""
            yield [name.as_posix(), patient, text]


def _refuse_unclear_level(path: Path, notes: list[Path]) -> None:
    """A folder that holds only other folders may be a patient's, or a ward's or a year's."""
    names = [note.relative_to(path).parts for note in notes if not note.name.lower().startswith("readme")]
    charts = {name[0] for name in names if len(name) == 2}
    if any(len(name) > 2 and name[0] not in charts for name in names):
        raise InputError(
            f"The notes in {path} lie several folders deep, and any of those could name the patient. Give "
            "--patient-folder-level 1 for patient/visit/note.txt, or 2 for ward/patient/note.txt."
        )
