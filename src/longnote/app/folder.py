"""What the pages read from an output folder. Each thing is read once, and again when a command has replaced it."""

import shlex
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import RLock
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pandas as pd
from flask import current_app

from longnote.app.settings import ServeSettings
from longnote.commands import FOLDERS
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, redacted
from longnote.io.database import Database, open_database
from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location
from longnote.matcher.registration.table import read_patients
from longnote.tasks.find.language import Language

if TYPE_CHECKING:
    from longnote.tasks.search.index import Index


T = TypeVar("T")

_MISSING = {
    "ingest": ("There are no notes here yet", "Read your notes into this folder:", "ingest NOTES"),
    "audit": (
        "There is nothing to review yet",
        "Look for misfiled notes, and then reload this page:",
        "audit",
    ),
    "index": ("The notes are not indexed yet", "Build the index, and then reload this page:", "index"),
}
_NOBODY = pd.DataFrame(index=pd.Index([], "str"))
_READING = ("patient_id_column", "null", "date_format", "encoding", "quotes")


@dataclass
class NotReadyError(InputError):
    """A page needs the result of a command that has not been run."""

    title: str
    advice: str
    command: str


@dataclass(frozen=True)
class Folder:
    root: Location
    settings: ServeSettings
    _kept: dict[str, tuple[object, Any]] = field(default_factory=dict)
    _locks: dict[str, RLock] = field(default_factory=lambda: defaultdict(RLock))

    @classmethod
    def open(cls, settings: ServeSettings) -> Self:
        if not (root := Location.parse(settings.out)).exists():
            raise InputError(f"There is no folder {root}. Give the --out of an earlier command.")
        with redacted():
            (folder := cls(root, settings)).registration()  # so that a wrong --patients is refused at once
        return folder

    def first_page(self) -> str:
        has_only_notes = self.summary("ingest") and not self.summary("audit")
        return "search.results" if has_only_notes else "review.alerts"

    def summary(self, command: str) -> Summary | None:
        return read_summary(self.root / FOLDERS[command])

    def result(self, command: str) -> Location:
        """The folder of a command's finished result."""
        if self.summary(command) is None:
            title, advice, words = _MISSING[command]
            raise NotReadyError(title, advice, f"longnote {words} --out {shlex.quote(str(self.root))}")
        return self.root / FOLDERS[command]

    def kept(self, name: str, commands: Sequence[str], read: Callable[[], T], *also: object) -> T:
        """What `read` gave. It runs again if one of these commands has finished since, or `also` differs."""
        with self._locks[name]:
            version = [self.summary(command) for command in commands], also
            if name not in self._kept or self._kept[name][0] != version:
                self._kept[name] = version, read()
            return self._kept[name][1]

    def corpus(self) -> Corpus:
        return Corpus(self.result("ingest"))

    def notes(self) -> pd.DataFrame:
        """Each note's ids, place and labels, without its text. The labels are `category` and the kept columns."""

        def read() -> pd.DataFrame:
            corpus = self.corpus()
            table = corpus.scan(["note_id", "patient_id", "category", *corpus.kept_columns]).read_all()
            return table.to_pandas(categories=["patient_id", "category", *corpus.kept_columns])

        return self.kept("notes", ["ingest"], read)

    def labels(self) -> dict[str, list[str]]:
        """The values of `category` and of each kept column, where there are any."""
        columns = self.notes().drop(columns=["note_id", "patient_id", "bucket", "position"])
        return {name: values for name, column in columns.items() if (values := sorted(column.cat.categories))}

    def language(self) -> Language:
        return self.kept("language", ["ingest"], lambda: Language.of(self.corpus(), self.settings))

    def index(self) -> "Index":
        def read() -> "Index":
            from longnote.tasks.search.index import Index  # imports torch, which takes seconds

            # The pages tell their reader how many notes are not indexed yet.
            index = Index.open(self.root.uri, model=self.settings.model, allow_stale=True)
            if earlier := self._kept.get("index"):
                index = index.with_model_of(earlier[1])
            index.search("patient", 1)
            return index

        self.result("index")
        return self.kept("index", ["index"], read)

    def registration(self) -> pd.DataFrame:
        """A row for each registered patient, by id. It is empty without a table."""
        table = self.kept("registration", ["audit"], self._read_registration)
        return _NOBODY if table is None else table

    def lacks_registration(self) -> bool:
        """Whether the audit had a table that cannot be read from here."""
        return self.kept("registration", ["audit"], self._read_registration) is None

    def _read_registration(self) -> pd.DataFrame | None:
        audited, given = (self.summary("audit") or {}).get("settings", {}), self.settings.patients
        options = self.settings.model_dump() if given is not None else audited
        if (where := audited.get("patients") if given is None else given) is not None:
            reading = SourceSettings.load(**{name: options[name] for name in _READING if name in options})
            try:
                with small_database() as database:
                    return read_patients(database, where, reading).groupby("patient_id").last()
            except InputError:
                if given is not None:
                    raise
                return None
        return _NOBODY


def served() -> Folder:
    return current_app.config["FOLDER"]


@contextmanager
def small_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory() as scratch, open_database(Location.parse(scratch)) as database:
        yield database
