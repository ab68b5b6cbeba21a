"""Keep a vector for each chart of the index: the topics of its words, beside the mean of its passages' vectors."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from longnote.io.models import ModelFiles
from longnote.io.storage import Location
from longnote.matcher.inputs.terms import count_terms
from longnote.matcher.vectors.semantic import Basis
from longnote.schema import Floats, Indices, normalised, vector_column, vector_matrix
from longnote.sharding import ShardMap, row_batches
from longnote.tasks.search.tables import CHARTS, VECTORS, IndexTables, listed

log = logging.getLogger(__name__)

CHARTS_A_SHARD = 4096

_TOPICS = 128
_CHARTS_FOR_SOUND_TOPICS = 50
_SAMPLE = 12_000  # charts
_LEAST_SHARE_UNCHANGED = 0.8  # of the sample; below it the topics are fitted again
_TEXTS_AT_ONCE = 64
_IDS = ["key", "patient", "patient_id"]
_FILES = ModelFiles("topics.json", 1)


@dataclass(frozen=True)
class ChartSpace:
    """Turns a chart into its vector.

    It leaves out the matcher's metric, which stretches what is peculiar to a patient, not what is shared.
    """

    basis: Basis
    sample: Indices  # the keys of the charts that it was fitted on

    @classmethod
    def fit(cls, tables: IndexTables, sample: Indices, shard_map: ShardMap) -> Self:
        log.info(f"Learning topics from {len(sample):,} charts.")
        stems, means = zip(*shard_map(_read_inputs, tables, _shards(sample)), strict=True)
        counts = sparse.vstack(stems, format="csr")
        return cls(Basis.fit(counts, np.vstack(means), _TOPICS, _CHARTS_FOR_SOUND_TOPICS), sample)

    @classmethod
    def load(cls, tables: IndexTables) -> Self:
        arrays = _FILES.load(tables.topics_folder).arrays
        sample = arrays.pop("sample")
        return cls(Basis(**arrays), sample)

    def save(self, tables: IndexTables) -> None:
        tables.topics_folder.delete()
        _FILES.save(tables.topics_folder, {}, asdict(self.basis) | {"sample": self.sample})

    def vectors(self, texts: Sequence[str], passage_means: Floats) -> Floats:
        """A unit vector for each chart, from all its text and the mean vector of its passages."""
        return normalised(self.basis(count_terms(texts, "stems"), passage_means))


def update_vectors(tables: IndexTables, keys: Indices, scratch: Location, shard_map: ShardMap) -> None:
    """Give the charts that have these keys a vector, and no others. The topics stay while they suit the charts."""
    if not _fits_its_topics(tables):
        replace_vectors(tables, keys, scratch, shard_map)
        return
    present = tables.keys(VECTORS)
    space = ChartSpace.load(tables)
    if np.isin(_sample_of(keys), space.sample).mean() < _LEAST_SHARE_UNCHANGED:
        replace_vectors(tables, keys, scratch, shard_map)
        return
    tables.delete(VECTORS, np.setdiff1d(present, keys))
    for rows in shard_map(_vector_rows, (tables, space), _shards(np.setdiff1d(keys, present))):
        tables.add(VECTORS, dict(zip(rows.column_names, rows.columns, strict=True)))


def replace_vectors(tables: IndexTables, keys: Indices, scratch: Location, shard_map: ShardMap) -> None:
    """Fit the topics anew. All vectors change in one step, so that no reader compares old ones with new."""
    space = ChartSpace.fit(tables, _sample_of(keys), shard_map)
    draft = scratch / "vectors.parquet"
    draft.write_tables(shard_map(_vector_rows, (tables, space), _shards(keys)))
    space.save(tables)
    rows = draft.open_parquet()
    schema = rows.schema_arrow.with_metadata({"topics": _checksum(tables)})
    tables.overwrite(VECTORS, schema, rows.iter_batches(CHARTS_A_SHARD))


def _fits_its_topics(tables: IndexTables) -> bool:
    """Whether there are vectors, and they were made with the saved topics. A killed run may have left others."""
    if not tables.has(VECTORS) or not _FILES.is_in(tables.topics_folder):
        return False
    return tables.open(VECTORS).schema.metadata[b"topics"].decode() == _checksum(tables)


def _checksum(tables: IndexTables) -> str:
    return _FILES.read_card(tables.topics_folder)["sha256"]


def _sample_of(keys: Indices) -> Indices:
    """Keys are hashes, so the lowest are a random sample, which changes only as much as the charts do."""
    return np.sort(keys)[:_SAMPLE]


def _shards(keys: Indices) -> list[Indices]:
    return [keys[rows] for rows in row_batches(len(keys), CHARTS_A_SHARD)]


def _read_charts(tables: IndexTables, keys: Indices) -> Iterator[tuple[pa.RecordBatch, list[str], Floats]]:
    """In batches: the charts' ids, their texts, and the mean vectors of their passages."""
    search = tables.select(CHARTS, [*_IDS, "words", "vector"], [f"key IN ({listed(keys)})"])
    for rows in search.to_batches(_TEXTS_AT_ONCE):
        if len(rows):
            means = vector_matrix(rows["vector"]).astype(np.float32)
            yield rows.select(_IDS), rows["words"].to_pylist(), means


def _read_inputs(tables: IndexTables, keys: Indices) -> tuple[sparse.csr_array, Floats]:
    """The stems and the mean vectors of these charts, in the order of their keys, however the table holds them."""
    keys_read = []
    stems = []
    means = []
    for ids, texts, passage_means in _read_charts(tables, keys):
        keys_read.append(ids["key"].to_numpy())
        stems.append(count_terms(texts, "stems"))
        means.append(passage_means)
    order = np.argsort(np.concatenate(keys_read))
    return sparse.vstack(stems, format="csr")[order], np.vstack(means)[order]


def _vector_rows(shared: tuple[IndexTables, ChartSpace], keys: Indices) -> pa.Table:
    tables, space = shared
    batches = []
    for ids, texts, passage_means in _read_charts(tables, keys):
        vectors = vector_column(space.vectors(texts, passage_means))
        batches.append(
            ids.append_column("vector", vectors.cast(pa.list_(pa.float16(), vectors.type.list_size)))
        )
    return pa.Table.from_batches(batches).combine_chunks()
