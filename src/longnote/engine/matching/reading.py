"""Read blocks of a corpus into the matcher's inputs: each note's vector, term counts and stated traits."""

from dataclasses import dataclass

import numpy as np

from longnote.corpus.parts import Corpus
from longnote.engine.encoding.plan import StoredCorpus
from longnote.matcher.inputs.filing import FiledNotes, shards
from longnote.matcher.inputs.note_table import Block, NoteTable
from longnote.matcher.inputs.notes import Notes
from longnote.schema import Floats, Indices, vector_matrix
from longnote.sharding import ShardMap


@dataclass(frozen=True)
class NoteReader:
    """A corpus whose notes are all encoded. With their vectors in a store, it pickles small."""

    corpus: Corpus
    vectors: StoredCorpus | Floats  # in a store, or by note number
    tokeniser: str
    view: str = "token_mean"  # of the store's segments. Its mean is a note's vector

    def read(self, block: Block) -> FiledNotes:
        return block.filing(self._notes(block))

    def read_in_shards(self, note_table: NoteTable, notes: Indices, shard_map: ShardMap) -> FiledNotes:
        """Gather these notes in this process, with their terms counted by tasks."""
        blocks = [note_table.block(shard) for shard in shards(notes)]
        return note_table.block(notes).filing(Notes.joined(list(shard_map(NoteReader._notes, self, blocks))))

    def _notes(self, block: Block) -> Notes:
        return Notes.read(block.texts(self.corpus), self._vectors(block), self.tokeniser)

    def _vectors(self, block: Block) -> Floats:
        if isinstance(self.vectors, np.ndarray):
            return self.vectors[block.numbers]
        statistic = f"mean_of_{self.view}"
        tables = [self.vectors.at(bucket, positions, [statistic]) for bucket, positions in block.places()]
        return np.vstack([vector_matrix(table[statistic]) for table in tables])
