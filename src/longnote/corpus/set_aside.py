"""Keep the notes that replacing a corpus would lose, in `set-aside/`, as files that `ingest --append` reads."""

import logging
import re
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from longnote.corpus.parts import Corpus
from longnote.io.database import Database, scalar, write_query
from longnote.io.outputs import read_summary
from longnote.io.storage import Location

log = logging.getLogger(__name__)

FOLDER = "set-aside"
_NAME = re.compile(r"longnote-\d{8}T\d{6}-[0-9a-f]{8}(-replaced)?\.parquet")
_DROPPED = "ANTI JOIN notes USING (note_id, patient_id, text_hash)"


def is_set_aside(file: Location) -> bool:
    """Whether longnote wrote this file to keep the notes of a replaced corpus."""
    return file.parent.name == FOLDER and bool(_NAME.fullmatch(file.name))


def set_aside_files(root: Location) -> list[Location]:
    return [file for name in (root / FOLDER).files() if is_set_aside(file := root / FOLDER / name)]


@dataclass(frozen=True)
class DroppedNotes:
    """The notes of a corpus that its replacement lacks, or holds with another text or patient."""

    count: int
    drafts: list[tuple[Location, int]]  # the files to set aside, each with its number of notes
    flags: Sequence[str] = ()  # with which `ingest` reads them back unchanged

    @classmethod
    def find(cls, database: Database, earlier: Corpus, scratch: Location) -> Self:
        """Find the notes of `earlier` that the view `notes` lacks, and write them to drafts if they may be lost.

        Only a corpus that was built by appending may be the only copy.
        """
        database.from_arrow(earlier.scan(["note_id", "patient_id", "text_hash"])).create("earlier_keys")
        count = scalar(database, f"SELECT count(*) FROM earlier_keys {_DROPPED}")
        if not count or not (read_summary(earlier.folder) or {})["settings"]["append"]:
            return cls(count, [])
        database.register("earlier", earlier.scan_whole()).execute(
            f"CREATE TABLE dropped AS FROM earlier {_DROPPED}"
        )
        unused = ["text_hash", "text_bytes", "bucket", "position"]
        unused += [] if scalar(database, "SELECT count(is_error) FROM dropped") else ["is_error"]
        name, drafts = f"longnote-{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}", []
        # Apart, or bringing back what is gone would also undo every correction.
        for ending, join in {"": "ANTI", "-replaced": "SEMI"}.items():
            rows = f"FROM dropped {join} JOIN notes USING (note_id)"
            if size := scalar(database, f"SELECT count(*) {rows}"):
                drafts.append((file := scratch / f"{name}{ending}.parquet", size))
                write_query(database, f"SELECT * EXCLUDE ({', '.join(unused)}) {rows}", file)
        flags = [word for name in earlier.kept_columns for word in ("--keep-column", name)]
        has_markup = scalar(database, "SELECT count(*) FILTER (is_marked_up(text)) FROM dropped")
        return cls(count, drafts, [*flags, *(["--keep-markup"] if has_markup else [])])

    def set_aside(self, root: Location) -> None:
        """Move the drafts into `set-aside/`, and warn the user. Call this before the corpus is replaced."""
        if self.count:
            log.warning(
                f"These notes replace the corpus, and lack {self.count:,} of its notes. "
                "To add to a corpus, give --append."
            )
        for draft, size in self.drafts:
            draft.move_to(file := root / FOLDER / draft.name)
            what = "earlier versions of notes" if "-replaced" in file.name else "notes"
            command = shlex.join(
                ["longnote", "ingest", str(file), "--append", "--out", str(root), *self.flags]
            )
            log.warning(f"{size:,} {what} were set aside. To bring them back, run: {command}")
