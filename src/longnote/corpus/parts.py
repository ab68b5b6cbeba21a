"""A corpus on disk: Parquet parts that each hold whole charts, in order of patient and time."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from longnote.corpus.tables.times import TO_END_OF_DAY
from longnote.errors import check_format
from longnote.io.database import Database, identifier, stream_by_bucket
from longnote.io.outputs import read_summary
from longnote.io.storage import Location
from longnote.schema import NOTES, Indices

FORMAT = 1

_NOTES_PER_BUCKET = 16_384
_ROWS_PER_GROUP = 512
_CLOCK = b"longnote.clock"

# Notes with a date alone come last on their day.
NOTE_TIME = f"coalesce(charttime, chartdate + {TO_END_OF_DAY}, available_time)"
CHART_ORDER = f"{NOTE_TIME} NULLS LAST, note_id"


def part_name(bucket: int) -> str:
    return f"part-{bucket:05d}.parquet"


@dataclass(frozen=True)
class Corpus:
    """A folder of notes, with a Parquet file for each bucket: a group of patients, by a hash of their ids."""

    folder: Location

    @classmethod
    def open(cls, folder: Location) -> Self | None:
        """The finished corpus in this folder, if there is one."""
        if (summary := read_summary(folder)) is None:
            return None
        check_format(f"The corpus {folder}", summary["format"], FORMAT)
        return cls(folder)

    @classmethod
    def write(
        cls, database: Database, notes: str, folder: Location, kept: Sequence[str] = (), is_utc: bool = False
    ) -> Self:
        """Write the table or view `notes`, with the columns `kept`. Buckets change only when it doubles."""
        schema = pa.schema([*NOTES, *((name, pa.string()) for name in kept)])
        schema = schema.with_metadata({_CLOCK: "UTC" if is_utc else "local"})
        count = database.execute(f"SELECT count(*) FROM {notes}").fetchall()[0][0]
        buckets = 2 ** max(0, math.ceil(math.log2(max(count, 1) / _NOTES_PER_BUCKET)))
        query = f"""
            SELECT {", ".join(map(identifier, schema.names))},
                (md5_number_lower(patient_id) % {buckets})::INTEGER AS bucket
            FROM {notes} ORDER BY bucket, patient_id, {CHART_ORDER}
        """
        corpus = cls(folder)
        for bucket, pieces in stream_by_bucket(database, query, _ROWS_PER_GROUP):
            corpus.part(bucket).write_tables(piece.cast(schema) for piece in pieces)
        return corpus

    @property
    def buckets(self) -> list[int]:
        parts = (re.fullmatch(r"part-(\d+)\.parquet", name) for name in (self.folder / "notes").files())
        return [int(part[1]) for part in parts if part]

    @property
    def kept_columns(self) -> list[str]:
        """The user's own columns, which follow those of `schema.NOTES` in every part."""
        for bucket in self.buckets[:1]:
            with self.part(bucket).open_parquet() as file:
                return file.schema_arrow.names[len(NOTES) :]
        return []

    @property
    def is_utc(self) -> bool:
        """Whether its times are in UTC, and not local. Of a corpus that does not record it, only FHIR's are known."""
        for bucket in self.buckets[:1]:
            with self.part(bucket).open_parquet() as file:
                clock = (file.schema_arrow.metadata or {}).get(_CLOCK)
            if clock:
                return bool(clock == b"UTC")
        return "FHIR" in (read_summary(self.folder) or {}).get("layouts", [])

    @property
    def named_columns(self) -> dict[str, str]:
        """The column that a flag named for each field, such as `storetime`, when its notes were read."""
        summary = read_summary(self.folder) or {}
        flags = summary.get("settings", {}).items()
        named = {key.removesuffix("_column"): value for key, value in flags if key.endswith("_column")}
        named = {field: column for field, column in named.items() if column and isinstance(column, str)}
        return dict(summary.get("named_columns", named))

    def has_times(self) -> bool:
        return any(batch["available_time"].null_count < len(batch) for batch in self.scan(["available_time"]))

    def scan_whole(self) -> pa.RecordBatchReader:
        """`scan` with every column, the user's own too."""
        return self.scan([*NOTES.names, *self.kept_columns])

    def scan(self, columns: Sequence[str] = NOTES.names) -> pa.RecordBatchReader:
        """A stream of these columns, then each note's `bucket` and its `position` in that."""
        places = [("bucket", pa.int32()), ("position", pa.int64())]
        schema = pa.schema(
            [
                *(NOTES.field(name) if name in NOTES.names else (name, pa.string()) for name in columns),
                *places,
            ]
        )
        return pa.RecordBatchReader.from_batches(schema, self._batches(columns, schema))

    def texts(self, bucket: int, positions: Indices) -> pa.Table:
        """The `text_hash` and `text` of the notes at these positions of a bucket."""
        return self.part(bucket).read_rows(positions, ["text_hash", "text"])

    def patient_ids(self) -> set[str]:
        return self.distinct("patient_id")

    def categories(self) -> list[str]:
        return sorted(self.distinct("category"))

    def distinct(self, name: str) -> set[str]:
        """The values of one column, without repeats or nulls."""
        return {
            value for batch in self.scan([name]) for value in batch[name].unique().drop_null().to_pylist()
        }

    def notes_in_error(self) -> int:
        return sum(batch["is_error"].true_count for batch in self.scan(["is_error"]))

    def text_bytes(self) -> int:
        return sum(int(batch["text_bytes"].to_numpy().sum()) for batch in self.scan(["text_bytes"]))

    def sample(self, count: int) -> list[str]:
        """The texts of some notes, the same for the same corpus, from at most eight buckets."""
        rng, texts = np.random.default_rng(0), []
        buckets = rng.permutation(self.buckets)[:8].tolist()
        for bucket in buckets:
            with self.part(bucket).open_parquet() as file:
                positions = rng.permutation(file.metadata.num_rows)[: math.ceil(count / len(buckets))]
            texts += self.texts(bucket, positions)["text"].to_pylist()
        return [texts[index] for index in rng.permutation(len(texts))[:count]]

    def _batches(self, columns: Sequence[str], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        rows = _ROWS_PER_GROUP if "text" in columns else _NOTES_PER_BUCKET
        for bucket in self.buckets:
            start = 0
            with self.part(bucket).open_parquet() as file:
                for batch in file.iter_batches(rows, columns=list(columns)):
                    places = [np.full(len(batch), bucket, np.int32), np.arange(start, start + len(batch))]
                    yield pa.record_batch([*batch.columns, *places], schema=schema)
                    start += len(batch)

    def part(self, bucket: int) -> Location:
        """The Parquet file of a bucket."""
        return self.folder / "notes" / part_name(bucket)
