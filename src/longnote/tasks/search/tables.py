"""The index's LanceDB tables: passages, whole charts, and the charts' vectors."""

import json
import logging
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.filters import label_key
from longnote.corpus.splits import stable_hash
from longnote.errors import check_format
from longnote.io.lance import FTS, BTree, DBConnection, IvfSq, LabelList, Table, open_lance
from longnote.io.storage import Location
from longnote.schema import Indices
from longnote.tasks.search.header import Header
from longnote.tasks.search.terms import AS_THEY_ARE, stemming, terms_column

log = logging.getLogger(__name__)

FORMAT = 2
_FORMAT_WITHOUT_TERMS = 1
PASSAGES = "passages"
CHARTS = "charts"
VECTORS = "vectors"  # made from the charts; an index of an earlier release lacks it

EXHAUSTIVE_UP_TO = 50_000  # rows; so few vectors need no index
_KEYS_AT_ONCE = 20_000
_ROWS_A_FILE = 4096  # smaller files are merged, so a night never rewrites the large ones
_GRACE = timedelta(minutes=10)  # before an old version goes, as a query may be reading it

# `key` changes whenever the row would. Conditions use numbers that stand for ids and values, so SQL holds no text.
_COMMON = [
    ("key", pa.int64()),
    ("patient", pa.int64()),
    ("patient_id", pa.string()),
]
_FIELDS = {
    CHARTS: [*_COMMON, ("words", pa.large_string())],
    PASSAGES: [
        *_COMMON,
        ("text", pa.large_string()),
        ("terms", pa.large_string()),  # made from `text`
        ("note_id", pa.string()),
        ("start", pa.int64()),
        ("end", pa.int64()),
        ("note_date", pa.date32()),
        ("category", pa.string()),
        ("labels", pa.list_(pa.int64())),
    ],
}


def patient_number(patient_id: str) -> int:
    return stable_hash("patient", patient_id)


def label_number(column: str, value: str) -> int:
    """Stands for a value of `category` or of a kept column, whatever its case."""
    return stable_hash(column, label_key(value))


def are_few(table: Table, conditions: Sequence[str]) -> bool:
    """Whether so few rows meet these conditions that a search by meaning can read them all."""
    if table.count_rows() <= EXHAUSTIVE_UP_TO:
        return True
    return bool(conditions) and table.count_rows(" AND ".join(conditions)) <= EXHAUSTIVE_UP_TO


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def not_keys(keys: Sequence[int]) -> list[str]:
    """The conditions that leave out the rows with these keys."""
    return [f"key NOT IN ({listed(keys)})"] if keys else []


@dataclass(frozen=True)
class IndexTables:
    """It pickles small, and any number of tasks may add rows at once."""

    folder: Location

    @cached_property
    def database(self) -> DBConnection:
        return open_lance(self.folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    def open(self, name: str) -> Table:
        return self.database.open_table(name)

    @property
    def topics_folder(self) -> Location:
        """Where the model that makes the charts' vectors is saved."""
        return self.folder / "topics"

    def has(self, name: str) -> bool:
        return bool((self.folder / f"{name}.lance/_versions").files(".manifest"))

    def select(self, name: str, columns: list[str], conditions: Sequence[str] = ()) -> Any:
        """Lance's query for these columns of all the rows that meet the conditions."""
        search = self.open(name).search().select(columns).limit(None)
        return search.where(" AND ".join(conditions)) if conditions else search

    def header(self) -> Header | None:
        """What the tables were built with, or None if there are none."""
        if not self.has(PASSAGES) or not self.has(CHARTS):
            return None
        saved = json.loads(self.open(PASSAGES).schema.metadata[b"longnote"])
        found = saved.pop("format")
        if found != _FORMAT_WITHOUT_TERMS:
            check_format(f"The index {self.folder}", found, FORMAT)
        return Header(**saved)

    def drop_vectors(self) -> None:
        (self.folder / f"{VECTORS}.lance").delete()
        self.topics_folder.delete()

    def drop(self) -> None:
        self.drop_vectors()
        for name in _FIELDS:
            (self.folder / f"{name}.lance").delete()
        vars(self).pop("database", None)  # its cache knows the old tables

    def start_anew(self, header: Header, width: int) -> None:
        self.drop()
        for name in _FIELDS:
            self.database.create_table(name, schema=_schema(name, header, width))

    def has_terms(self) -> bool:
        """False for an index of an earlier release, and for one whose upgrade was killed."""
        return any(index.name == "terms" for index in self.open(PASSAGES).list_indices())

    def add_terms(self) -> None:
        """Write the passages of an earlier release again with their terms. `index` must follow."""
        if "terms" not in self.open(PASSAGES).schema.names:
            log.info("Bringing the index's words up to date. It happens once, and nothing is encoded.")
            self._rewrite(PASSAGES)

    def keys(self, name: str) -> Indices:
        return pd.unique(self.select(name, ["key"]).to_arrow()["key"].to_numpy())

    def notes(self) -> pd.DataFrame:
        """The key, note_id and patient_id of each note that has passages."""
        columns = ["key", "note_id", "patient_id"]
        parts = [self.open(PASSAGES).schema.empty_table().select(columns).to_pandas()]
        for batch in self.select(PASSAGES, columns).to_batches():
            parts.append(batch.to_pandas().drop_duplicates("key"))
        return pd.concat(parts).drop_duplicates("key", ignore_index=True)

    def passages_of(self, notes: pd.DataFrame, columns: list[str]) -> pa.Table:
        """The passages of some of `notes()`. Naming their patients spares a scan, since only those are indexed."""
        patients = map(patient_number, notes["patient_id"].unique())
        conditions = [f"patient IN ({listed(patients)})", f"key IN ({listed(notes['key'])})"]
        return self.select(PASSAGES, columns, conditions).to_arrow()

    def delete(self, name: str, keys: Indices) -> None:
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            self.open(name).delete(f"key IN ({listed(keys[start : start + _KEYS_AT_ONCE])})")

    def add(self, name: str, columns: dict[str, Sequence[Any] | pa.Array]) -> None:
        """Add the rows whose keys are new, since Ray runs a task again if its node dies after the write."""
        table = self.open(name)
        rows = _fitted(pa.table(columns), table.schema)
        keys = rows["key"].to_numpy()
        # Lance's `merge_insert` would shuffle the rows, and join them with the whole table.
        present = self.select(name, ["key"], [f"key IN ({listed(np.unique(keys))})"]).to_arrow()
        if (is_new := ~np.isin(keys, present["key"].to_numpy())).any():
            table.add(rows.filter(is_new))

    def overwrite(self, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Replace all the rows of a table in one step, or create it."""
        rows = pa.RecordBatchReader.from_batches(schema, batches)
        self.database.create_table(name, rows, schema=schema, mode="overwrite")

    def index(self, name: str, language: str, grace: timedelta = _GRACE) -> None:
        """Index the rows that are new, and delete old versions."""
        table = self.open(name)
        present = {index.name for index in table.list_indices()}
        wanted = _indexes_of(name, language, table.count_rows())
        for index in present - set(wanted):
            table.drop_index(index)
        # That of the terms comes last, since `has_terms` takes it for a sign that all are there.
        for index in sorted(set(wanted) - present, key=lambda index: (index == "terms", index)):
            try:
                table.create_index(index.partition(".")[0], config=wanted[index], name=index)
            except RuntimeError as error:
                if "IVF partitions" not in str(error):
                    raise
                log.info(f"The {name} are too alike to cluster, so a search by meaning will read them all.")
        table.optimize(
            cleanup_older_than=grace,
            delete_unverified=not grace,
            compaction_options={"target_rows_per_fragment": _ROWS_A_FILE},
        )

    def keep_only(self, name: str, keys: Indices, language: str) -> None:
        """Write the table again with these rows alone. A deleted row would stay in its file, and in the indexes."""
        self._rewrite(name, pd.Index(np.unique(keys)))
        self.purge(name, language)

    def _rewrite(self, name: str, keys: pd.Index | None = None) -> None:
        """In today's format, and with only the rows that have these keys, if any are given."""
        table = self.open(name)
        header = self.header()
        assert header is not None
        schema = _schema(name, header, table.schema.field("vector").type.list_size)
        batches = table.search().limit(None).to_batches(_ROWS_A_FILE)
        if keys is not None:
            batches = (batch.filter(keys.get_indexer(batch["key"].to_numpy()) >= 0) for batch in batches)
        self.overwrite(name, schema, (_fitted(batch, schema) for batch in batches))

    def purge(self, name: str, language: str) -> None:
        """Index a table that was overwritten, and delete all its earlier versions at once."""
        # Lance warns that a running query will fail, as it should.
        with warnings.catch_warnings(action="ignore"):
            self.index(name, language, timedelta(0))


def _schema(name: str, header: Header, width: int) -> pa.Schema:
    saved = json.dumps(asdict(header) | {"format": FORMAT})
    return pa.schema([*_FIELDS[name], ("vector", pa.list_(pa.float16(), width))], {"longnote": saved})


def _fitted(rows: pa.Table | pa.RecordBatch, schema: pa.Schema) -> Any:
    if "terms" in schema.names and "terms" not in rows.schema.names:
        rows = rows.append_column("terms", terms_column(rows))
    return rows.select(schema.names).cast(schema)


def _indexes_of(name: str, language: str, rows: int) -> dict[str, Any]:
    """The indexes that a table should have, by their names, which start with the column's."""
    indexes: dict[str, Any] = {"patient": BTree()}
    if name == CHARTS:
        # Words such as "no" help to rank charts, but a passage that has no others is no match.
        indexes["words"] = FTS(**stemming(language, with_stop_words=True))
    if name == PASSAGES:
        indexes["text"] = FTS(**stemming(language))
        indexes["terms"] = FTS(**AS_THEY_ARE)
        indexes["note_date"] = BTree()
        indexes["labels"] = LabelList()
    if name == PASSAGES and rows > EXHAUSTIVE_UP_TO:
        # Its name changes, and it is trained again, whenever the rows have quadrupled.
        indexes[f"vector.{int(math.log(rows, 4))}"] = IvfSq("cosine", math.isqrt(rows), 10, 32)
    return indexes
