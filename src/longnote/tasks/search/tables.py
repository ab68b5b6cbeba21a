"""The index's two LanceDB tables: passages, and whole charts."""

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

from longnote.corpus.splits import stable_hash
from longnote.errors import check_format
from longnote.io.lance import FTS, BTree, DBConnection, IvfSq, LabelList, Table, open_lance
from longnote.io.storage import Location
from longnote.schema import Indices
from longnote.tasks.search.header import Header
from longnote.tasks.search.query import WORD_BY_WORD, word_forms

log = logging.getLogger(__name__)

FORMAT = 1
PASSAGES, CHARTS = "passages", "charts"

EXHAUSTIVE_UP_TO = 50_000  # rows; so few vectors need no index
_KEYS_AT_ONCE = 20_000
_ROWS_A_FILE = 4096  # smaller files are merged, so a night never rewrites the large ones
_GRACE = timedelta(minutes=10)  # before an old version goes, as a query may be reading it

# `key` changes whenever the row would. Conditions use numbers that stand for ids and values, so SQL holds no text.
_COMMON = [
    ("key", pa.int64()),
    ("patient", pa.int64()),
    ("patient_id", pa.string()),
    ("words", pa.large_string()),
]
_FIELDS = {
    CHARTS: _COMMON,
    PASSAGES: [
        *_COMMON,
        ("text", pa.large_string()),  # the same as `words`, but indexed as written, for phrases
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
    return stable_hash(column, value.strip().casefold())


def are_few(table: Table, conditions: Sequence[str]) -> bool:
    """Whether so few rows meet these conditions that a search by meaning can read them all."""
    if table.count_rows() <= EXHAUSTIVE_UP_TO:
        return True
    return bool(conditions) and table.count_rows(" AND ".join(conditions)) <= EXHAUSTIVE_UP_TO


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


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

    def header(self) -> Header | None:
        """What the tables were built with, or None if there are none."""
        if not all((self.folder / f"{name}.lance/_versions").files(".manifest") for name in _FIELDS):
            return None
        saved = json.loads(self.open(PASSAGES).schema.metadata[b"longnote"])
        check_format(f"The index {self.folder}", saved.pop("format"), FORMAT)
        return Header(**saved)

    def drop(self) -> None:
        for name in _FIELDS:
            (self.folder / f"{name}.lance").delete()
        vars(self).pop("database", None)  # its cache knows the old tables

    def start_anew(self, header: Header, width: int) -> None:
        self.drop()
        for name, fields in _FIELDS.items():
            schema = pa.schema([*fields, ("vector", pa.list_(pa.float16(), width))])
            saved = json.dumps(asdict(header) | {"format": FORMAT})
            self.database.create_table(name, schema=schema.with_metadata({"longnote": saved}))

    def keys(self, name: str) -> Indices:
        return pd.unique(self.open(name).search().select(["key"]).limit(None).to_arrow()["key"].to_numpy())

    def notes(self) -> pd.DataFrame:
        """The key, note_id and patient_id of each note that has passages."""
        columns = ["key", "note_id", "patient_id"]
        table = self.open(PASSAGES)
        parts = [table.schema.empty_table().select(columns).to_pandas()]
        for batch in table.search().select(columns).limit(None).to_batches():
            parts.append(batch.to_pandas().drop_duplicates("key"))
        return pd.concat(parts).drop_duplicates("key", ignore_index=True)

    def passages_of(self, notes: pd.DataFrame, columns: list[str]) -> pa.Table:
        """The passages of some of `notes()`. Naming their patients spares a scan, since only those are indexed."""
        patients = map(patient_number, notes["patient_id"].unique())
        condition = f"patient IN ({listed(patients)}) AND key IN ({listed(notes['key'])})"
        return self.open(PASSAGES).search().where(condition).select(columns).limit(None).to_arrow()

    def delete(self, name: str, keys: Indices) -> None:
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            self.open(name).delete(f"key IN ({listed(keys[start : start + _KEYS_AT_ONCE])})")

    def add(self, name: str, columns: dict[str, Sequence[Any] | pa.Array]) -> None:
        table = self.open(name)
        table.add(pa.table(columns).select(table.schema.names).cast(table.schema))

    def index(self, name: str, language: str, grace: timedelta = _GRACE) -> None:
        """Index the rows that are new, and delete old versions."""
        table = self.open(name)
        present, rows = {index.name for index in table.list_indices()}, table.count_rows()
        # Words such as "no" help to rank charts, but a passage that has no others is no match.
        forms = word_forms(language, with_stop_words=name == CHARTS)
        wanted: dict[str, Any] = {"words": FTS(**forms), "patient": BTree()}
        if name == PASSAGES:
            wanted |= {
                "text": FTS(with_position=True, **WORD_BY_WORD),
                "note_date": BTree(),
                "labels": LabelList(),
            }
        if rows > EXHAUSTIVE_UP_TO:
            # Its name changes, and it is trained again, whenever the rows have quadrupled.
            wanted[f"vector.{int(math.log(rows, 4))}"] = IvfSq("cosine", math.isqrt(rows), 10, 32)
        for index in present - set(wanted):
            table.drop_index(index)
        for index in sorted(set(wanted) - present):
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
        table = self.open(name)
        wanted = pd.Index(np.unique(keys))
        batches = (
            batch.filter(wanted.get_indexer(batch["key"].to_numpy()) >= 0)
            for batch in table.search().limit(None).to_batches(_ROWS_A_FILE)
        )
        rows = pa.RecordBatchReader.from_batches(table.schema, batches)
        self.database.create_table(name, rows, schema=table.schema, mode="overwrite")
        # Lance warns that a running query will fail, as it should.
        with warnings.catch_warnings(action="ignore"):
            self.index(name, language, timedelta(0))
