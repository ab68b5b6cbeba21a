"""Each note's signature in the store, so that a search of the whole corpus reads no text."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from longnote.io.store import Store, VectorSet
from longnote.matcher.evidence.candidates import SIGNATURE_COLUMNS, CandidateIndex, Signatures
from longnote.matcher.inputs.note_table import Block, NoteTable
from longnote.matcher.model import MatcherModel
from longnote.matcher.saving import FORMAT
from longnote.schema import Indices


@dataclass(frozen=True)
class StoredSignatures:
    """The signatures that one matcher has made."""

    vector_set: VectorSet

    @classmethod
    def open(cls, store: Store, model: MatcherModel) -> Self:
        learned = (model.basis.centre, model.metrics[0], model.frequencies["words"].documents)
        recipe = {
            "format": FORMAT,
            "tokeniser": model.tokeniser,
            "matcher": hashlib.sha256(b"".join(a.tobytes() for a in learned)).hexdigest(),
        }
        store.register("signatures", recipe)
        return cls(store.vector_set("signatures", recipe))

    @property
    def name(self) -> str:
        return self.vector_set.folder.name

    def locate(self, note_table: NoteTable) -> pa.Table:
        """Where each note's signature is. `part` is null for one that has none."""
        return self.vector_set.locate(pa.table({"text_hash": note_table.notes["text_hash"]}))

    def missing(self, note_table: NoteTable) -> Indices:
        return np.flatnonzero(self.locate(note_table)["part"].is_null())

    def put(self, block: Block, signatures: Signatures, notes: Indices) -> None:
        """Store the signatures of those of these notes that are in the block."""
        if len(rows := block.rows_of(notes)):
            hashes = pa.array(block.rows["text_hash"].iloc[rows], pa.string())
            self.vector_set.put(signatures[rows].to_table().add_column(0, "text_hash", hashes))

    def index(self, block: Block, keys: pa.Table) -> CandidateIndex:
        """The block's index. `keys` holds its rows of `locate`."""
        peers, day, owner = (block.rows[name].to_numpy() for name in ("peers", "day", "owner"))
        return CandidateIndex(
            Signatures.from_table(self.vector_set.get(keys, SIGNATURE_COLUMNS), peers, day), owner
        )
