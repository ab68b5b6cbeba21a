"""An output folder, and the one view of it from which a page is made."""

import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import RLock
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pandas as pd
from flask import g

from longnote.app.people import People
from longnote.app.settings import ServeSettings
from longnote.commands import FOLDERS
from longnote.corpus.erased import ErasedPatients
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, redacted
from longnote.io.database import Database, open_database
from longnote.io.locks import is_being_written
from longnote.io.outputs import Summary, read_summary
from longnote.io.records import Records
from longnote.io.settings import DEMO_FOLDER, DEMO_RESULTS
from longnote.io.storage import Location
from longnote.io.temporary import temporary_folder
from longnote.matcher.inputs.note_table import Block
from longnote.matcher.registration.table import read_patients
from longnote.tasks.find.language import Language

if TYPE_CHECKING:
    from longnote.tasks.search.index import Index
    from longnote.tasks.search.neighbours import StoredVectors


T = TypeVar("T")

_MISSING = {
    "ingest": ("There are no notes here yet", "Read your notes into this folder, and then reload this page:"),
    "audit": ("There is nothing to review yet", "Look for misfiled notes, and then reload this page:"),
    "index": ("The notes are not indexed yet", "Build the index, and then reload this page:"),
}
_READING = ("patient_id_column", "null", "date_format", "encoding", "quotes")
_SECONDS_TO_PUBLISH = 3


@dataclass
class NotReadyError(InputError):
    """A page needs the result of a command that has not been run."""

    title: str
    advice: str
    command: str


@dataclass
class Folder:
    """The folder that is served, with what has been read from it."""

    root: Location
    settings: ServeSettings
    kept: dict[str, tuple[object, Any]] = field(default_factory=dict)
    locks: dict[str, RLock] = field(default_factory=lambda: defaultdict(RLock))
    _last_results: set[str] = field(default_factory=set)

    @classmethod
    def open(cls, settings: ServeSettings) -> Self:
        root = _root_of(settings)
        if not root.exists():
            raise InputError(f"There is no folder {root}. Give the --out of an earlier command.")
        folder = cls(root, settings)
        with redacted():
            folder.view().people()  # so that a wrong --patients is refused at once
        return folder

    def view(self) -> "View":
        """The folder as it is now. A result has no summary while it is being replaced, so that is waited for."""
        deadline = time.monotonic() + _SECONDS_TO_PUBLISH
        summaries = self.summaries()
        while (
            self._last_results - summaries.keys()
            and time.monotonic() < deadline
            and is_being_written(self.root)
        ):
            time.sleep(0.1)
            summaries = self.summaries()
        self._last_results = set(summaries)
        return View(self, summaries)

    def summaries(self) -> dict[str, Summary]:
        found = {}
        for command in _MISSING:
            try:
                found[command] = read_summary(self.root / FOLDERS[command])
            except FileNotFoundError:  # it was there an instant ago
                continue
        return {command: summary for command, summary in found.items() if summary is not None}


@dataclass(frozen=True)
class View:
    """The folder's corpus, audit and index as they were at one moment.

    A page is made from one view, and is made again if that is no longer current when the page is ready.
    """

    folder: Folder
    summaries: dict[str, Summary]

    @property
    def root(self) -> Location:
        return self.folder.root

    def is_current(self) -> bool:
        return self.folder.summaries() == self.summaries

    def first_page(self) -> str:
        has_only_notes = self.summary("ingest") and not self.summary("audit")
        return "search.results" if has_only_notes else "review.alerts"

    def summary(self, command: str) -> Summary | None:
        return self.summaries.get(command)

    def result(self, command: str) -> Location:
        """The folder of a command's finished result."""
        if self.summary(command) is None:
            words = command if self.summary("ingest") else f"{command} NOTES"
            raise NotReadyError(*_MISSING[command], f"longnote {words} --out {shlex.quote(str(self.root))}")
        return self.root / FOLDERS[command]

    def kept(self, name: str, commands: Sequence[str], read: Callable[[], T], *also: object) -> T:
        """What `read` gave. It runs again if one of these commands has finished since, or `also` differs.

        Name "ingest" for whatever shows notes or patients: `erase` publishes the corpus anew too.
        """
        kept = self.folder.kept
        version = [self.summary(command) for command in commands], also
        with self.folder.locks[name]:
            if name not in kept or kept[name][0] != version:
                kept[name] = version, read()
            return kept[name][1]

    def corpus(self) -> Corpus:
        return Corpus(self.result("ingest"))

    def notes(self) -> pd.DataFrame:
        """Each note's ids, place and labels, without its text. The labels are `category` and the kept columns."""

        def read() -> pd.DataFrame:
            corpus = self.corpus()
            table = corpus.scan(["note_id", "patient_id", "category", *corpus.kept_columns]).read_all()
            return table.to_pandas(categories=["patient_id", "category", *corpus.kept_columns])

        return self.kept("notes", ["ingest"], read)

    def read_notes(self, places: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        """These columns of some rows of `notes`."""
        if places.empty:
            return self.corpus().scan(columns).schema.empty_table().select(columns).to_pandas()
        return Block(places).read(self.corpus(), columns).to_pandas()

    def is_utc(self) -> bool:
        return self.kept("clock", ["ingest"], lambda: self.corpus().is_utc)

    def labels(self) -> dict[str, list[str]]:
        """The values of `category` and of each kept column, where there are any."""
        columns = self.notes().drop(columns=["note_id", "patient_id", "bucket", "position"])
        return {name: values for name, column in columns.items() if (values := sorted(column.cat.categories))}

    def language(self) -> Language:
        return self.kept("language", ["ingest"], lambda: Language.of(self.corpus(), self.folder.settings))

    def index(self) -> "Index":
        """The index with its model, to search it."""

        def read() -> "Index":
            from longnote.tasks.search.index import Index  # imports torch, which takes seconds

            # The pages tell their reader how many notes are not indexed yet.
            index = Index.open(self.root.uri, model=self.folder.settings.model, allow_stale=True)
            if earlier := self.folder.kept.get("index"):
                index = index.with_model_of(earlier[1])
            index.search("patient", 1)
            return index

        self.result("index")
        return self.kept("index", ["index"], read)

    def chart_vectors(self) -> "StoredVectors":
        """The index's vectors of the charts that are still as they were indexed. They need no model."""

        def read() -> "StoredVectors":
            from longnote.tasks.search.freshness import Freshness  # LanceDB takes seconds to import
            from longnote.tasks.search.neighbours import StoredVectors
            from longnote.tasks.search.tables import VECTORS, IndexTables

            tables = IndexTables(self.result("index"))
            if not tables.has(VECTORS):
                raise InputError("The index has no chart vectors yet. Run `longnote index`.")
            return StoredVectors(tables, Freshness.of(self.root).outdated_charts)

        return self.kept("chart vectors", ["index", "ingest"], read)

    def people(self) -> People:
        """Everyone who has notes or is registered, but for those who were erased."""

        def read() -> People:
            rows = self._registered_rows()
            if rows is not None:
                erased = ErasedPatients.read(Records(self.root))
                rows = rows.loc[[patient_id not in erased for patient_id in rows["patient_id"]]]
            with_notes = self.notes()["patient_id"].cat.categories if self.summary("ingest") else []
            return People.of(rows, with_notes)

        return self.kept("people", ["audit", "ingest"], read)

    def _registered_rows(self) -> pd.DataFrame | None:
        """None if the audit had a table that cannot be read from here."""
        settings = self.folder.settings
        options = self._audit_settings() if settings.patients is None else dict(settings)
        if options.get("patients") is None:
            return pd.DataFrame({"patient_id": pd.array([], "str")})
        reading = SourceSettings.load(**{name: options[name] for name in _READING if name in options})
        try:
            with small_database() as database:
                return read_patients(database, options["patients"], reading)
        except InputError:
            if settings.patients is not None:
                raise
            return None

    def _audit_settings(self) -> dict[str, Any]:
        """`erase` deletes the audit, and keeps the name of its table."""
        if audit := self.summary("audit"):
            return audit.get("settings", {})
        kept = Records(self.root).kept_settings("audit")
        return kept.read_json() if kept.exists() else {}


def served() -> View:
    """The view from which this request's page is made."""
    return g.view


@contextmanager
def small_database() -> Iterator[Database]:
    with temporary_folder(None) as scratch, open_database(Location.parse(scratch)) as database:
        yield database


def _root_of(settings: ServeSettings) -> Location:
    """--out, or the results in it if it is a demo's folder. Without --out, the demo's if there is no other."""
    root = Location.parse(settings.out)
    is_demo_meant = "out" not in settings.model_fields_set and not root.exists()
    inner = (Location.parse(DEMO_FOLDER) if is_demo_meant else root) / DEMO_RESULTS
    has_notes = [read_summary(folder / FOLDERS["ingest"]) is not None for folder in (root, inner)]
    return inner if has_notes == [False, True] else root
