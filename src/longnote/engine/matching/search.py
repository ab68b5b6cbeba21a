"""Compare some notes with the best charts of the whole corpus, by sending the notes to every block."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from longnote.engine.matching.reading import NoteReader
from longnote.engine.matching.signatures import StoredSignatures
from longnote.matcher.evidence.candidates import Hits, Signatures
from longnote.matcher.evidence.comparer import Comparer
from longnote.matcher.evidence.extraction import ChartFeatures, chart_columns
from longnote.matcher.evidence.features import FEATURES
from longnote.matcher.inputs.filing import FOLDS, shards
from longnote.matcher.inputs.note_table import Block, NoteTable, fold_keys
from longnote.matcher.inputs.notes import Charts
from longnote.matcher.model import MatcherModel
from longnote.matcher.settings import MatcherParameters
from longnote.matcher.vectors.prepared import PreparedNotes
from longnote.schema import Indices
from longnote.sharding import ShardMap, in_process

_PRODUCTS_IN_THE_DRIVER = 10**9  # fewer take less time than Ray's start


@dataclass(frozen=True)
class CorpusSearch:
    """The search that is run for suspects. It pickles without anything that grows with the corpus."""

    reader: NoteReader
    model: MatcherModel
    signatures: StoredSignatures

    def compare(
        self, note_table: NoteTable, notes: Indices, swaps: Indices, shard_map: ShardMap
    ) -> ChartFeatures:
        """The features of these notes, which are in order, against their own charts, `swaps` and the best others."""
        blocks = [note_table.block(shard) for shard in shards(notes)]
        prepared = PreparedNotes.joined(list(shard_map(CorpusSearch._prepared, self, blocks)))
        own = note_table.owner[notes]
        candidates = self._candidates(note_table, notes, prepared, shard_map)
        folds = fold_keys(note_table.patients_at(own)) % FOLDS
        charts = chart_columns(own, candidates, swaps)
        found = ChartFeatures(
            notes,
            folds,
            charts,
            (candidates == own[:, None]).any(axis=1),
            np.zeros((*charts.shape, len(FEATURES)), np.float32),
            np.full(charts.shape, -1),
            *np.zeros((2, *charts.shape), bool),
        )
        blocks = note_table.blocks(note_table.notes_of(charts.ravel()))
        results = shard_map(_compare_with_block, (self, prepared, folds, charts), blocks)
        wholes: list[np.ndarray] = [found.features, found.nearest, found.has_support, found.has_copy]
        for block, parts in zip(blocks, results, strict=True):
            is_there = np.isin(charts, block.charts)
            for whole, part in zip(wholes, parts, strict=True):
                whole[is_there] = part
        return found

    def _candidates(
        self, note_table: NoteTable, notes: Indices, prepared: PreparedNotes, shard_map: ShardMap
    ) -> Indices:
        keys, every = self.signatures.locate(note_table), np.arange(len(note_table.notes))
        shared = self.signatures, Signatures.of(prepared, self.model.frequencies), notes
        work = [(block, keys.take(block.numbers)) for block in note_table.blocks(every)]
        search_map = in_process if len(notes) * len(every) < _PRODUCTS_IN_THE_DRIVER else shard_map
        return reduce(Hits.merged_with, search_map(_search_block, shared, work)).distinct()

    def _prepared(self, block: Block) -> PreparedNotes:
        notes = self.reader.read(block).notes
        return self.model.with_frequencies_of(notes).prepared(notes)


def _search_block(
    shared: tuple[StoredSignatures, Signatures, Indices], shard: tuple[Block, pa.Table]
) -> Hits:
    (signatures, queries, notes), (block, keys) = shared, shard
    themselves = block.rows.index.get_indexer(notes)
    return signatures.index(block, keys).search(queries, MatcherParameters().candidates // 2, themselves)


def _compare_with_block(
    shared: tuple[CorpusSearch, PreparedNotes, Indices, Indices], block: Block
) -> list[np.ndarray]:
    """The results for those places of `charts` whose chart is in this block."""
    search, prepared, folds, charts = shared
    is_here = np.isin(charts, block.charts)
    rows = np.flatnonzero(is_here.any(axis=1))
    here = np.where(is_here, np.searchsorted(block.charts, charts), -1)[rows]
    comparer = Comparer(
        search._prepared(block), Charts.of_owners(np.searchsorted(block.charts, block.rows["owner"]))
    )
    found = ChartFeatures.of(comparer, prepared, rows, folds[rows], here, np.zeros(len(rows), bool))
    nearest = np.append(block.numbers, -1)[found.nearest]
    return [array[here >= 0] for array in (found.features, nearest, found.has_support, found.has_copy)]
