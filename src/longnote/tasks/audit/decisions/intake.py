"""Bring the log up to date with an output folder: edits to its review.csv, and what earlier releases stored."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import pandas as pd

from longnote.commands import FOLDERS
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError
from longnote.io.database import Database
from longnote.io.outputs import published_files, replaced_name
from longnote.io.storage import UNIQUE_NAME, Location
from longnote.tasks.audit.decisions.log import KEY, SAID, DecisionLog, Entry, derived_id
from longnote.tasks.audit.decisions.tables import FILING, new_entries, on_known_notes, read_decisions
from longnote.tasks.audit.files import DECISIONS_FILE, EARLIER, REVIEW_FILE, SCORES_FILE

_PAGE_FILE = re.compile(rf"\d+-{UNIQUE_NAME}\.json")  # one decision of the review page of 0.1.0


@dataclass(frozen=True)
class Intake:
    """One look at a folder for decisions that its log lacks."""

    root: Location
    database: Database
    date_format: tuple[str, ...] = ()

    def read(self) -> DecisionLog:
        """The log with those decisions added. Nothing is written."""
        log = DecisionLog.read(self.root)
        log = log.adding(entry for entry in self._published if log.latest(entry.key) is None)
        log = log.adding(self._edits(self._last_moment_rows(), log))
        log = log.adding(self._edits(self._rows_of(self._result(REVIEW_FILE)), log))
        for file in self._page_files:
            with suppress(FileNotFoundError):  # another process has just taken it in
                log = log.adding([self._from_page_file(file, log)])
        return log

    def save(self) -> DecisionLog:
        """Append those decisions, and return the log."""
        log = self.read().save()
        for file in self._page_files:
            file.delete()
        if self._replaced_list and self._copy_of_list:
            with suppress(FileNotFoundError):  # another process has just taken it in
                self._replaced_list.move_to(self._copy_of_list)
        elif self._replaced_list:
            self._replaced_list.delete()
        return log

    def _result(self, name: str) -> Location | None:
        folder = self.root / FOLDERS["audit"]
        return folder / name if name in published_files(folder) and (folder / name).exists() else None

    @cached_property
    def _filed(self) -> pd.DataFrame:
        """Each note as the last audit saw it."""
        file = self._result(SCORES_FILE)
        return file.read_table(FILING).to_pandas() if file else pd.DataFrame(columns=FILING, dtype="str")

    @cached_property
    def _published(self) -> list[Entry]:
        """The decisions as the last audit published them. The log has them already, unless 0.1.0 wrote them."""
        file = self._result(DECISIONS_FILE)
        if file is None:
            return []
        return [
            Entry(**row)
            if "entry_id" in row
            else self._migrated(row, derived_id(row["note_id"], row["patient_id"]))
            for row in file.read_table().to_pylist()
        ]

    @cached_property
    def _replaced_list(self) -> Location | None:
        """The last audit's predecessor of review.csv, as it was at the moment when it was replaced."""
        file = self.root / FOLDERS["audit"] / replaced_name(REVIEW_FILE)
        return file if file.exists() else None

    @cached_property
    def _copy_of_list(self) -> Location | None:
        """That list as the audit had copied and read it a little earlier."""
        copies = [
            name for name in published_files(self.root / FOLDERS["audit"]) if name.startswith(f"{EARLIER}/")
        ]
        return self._result(max(copies)) if copies else None

    def _last_moment_rows(self) -> pd.DataFrame:
        """The rows that were changed between those two moments."""
        rows = self._rows_of(self._replaced_list)
        read_before = pd.DataFrame() if rows.empty else self._rows_of(self._copy_of_list)
        if read_before.empty:
            return rows
        compared = rows.merge(read_before[[*KEY, *SAID]].drop_duplicates(), how="left", indicator=True)
        return rows[compared["_merge"].eq("left_only").to_numpy()].reset_index(drop=True)

    def _rows_of(self, file: Location | None) -> pd.DataFrame:
        if file is None or self._result(SCORES_FILE) is None:
            return pd.DataFrame()
        try:
            return read_decisions(self.database, file.uri, SourceSettings(date_format=self.date_format))
        except (InputError, FileNotFoundError) as error:
            if not file.exists():  # another process has just taken it in
                return pd.DataFrame()
            raise InputError(
                f"{error} Decisions are read from that file: mend it and save it as CSV UTF-8, or move it elsewhere."
            ) from None

    def _edits(self, rows: pd.DataFrame, log: DecisionLog) -> Iterator[Entry]:
        if rows.empty:
            return
        rows = on_known_notes(rows, self._filed, log)
        # A list that lacks the columns of `SEEN` showed what was published with it.
        shown = {entry.key: entry.entry_id for entry in self._published}
        published = [shown.get(key) for key in zip(rows["note_id"], rows["patient_id"], strict=True)]
        rows["seen_entry"] = rows["seen_entry"].where(rows["seen_text"].notna(), published)
        rows["seen_text"] = rows["seen_text"].fillna(rows["text_hash"])
        yield from new_entries(rows, log, REVIEW_FILE)

    @cached_property
    def _page_files(self) -> list[Location]:
        folder = self.root / "decisions"
        return [folder / name for name in folder.files() if _PAGE_FILE.fullmatch(name)]

    def _from_page_file(self, file: Location, log: DecisionLog) -> Entry:
        row = file.read_json()
        row["decided_at"] = row["decided_at"] and datetime.fromisoformat(row["decided_at"])
        row["seen_entry"] = log.latest_id((row["note_id"], row["patient_id"]))
        return self._migrated(row, derived_id(file.name))

    def _migrated(self, row: dict[str, Any], entry_id: str) -> Entry:
        """0.1.0 did not record the text that was judged. The one that its last audit saw stands in for it."""
        text_hash = self._text_hashes.get((row["note_id"], row["patient_id"]))
        row.setdefault("decided_at", None)
        return Entry(**row, text_hash=text_hash, entry_id=entry_id)

    @cached_property
    def _text_hashes(self) -> pd.Series:
        return self._filed.set_index(KEY)["text_hash"]
