"""Read a corpus into the matcher's inputs: each note's vector, term counts and stated traits."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from longnote.corpus.parts import Corpus
from longnote.engine.encoding.job import EncodingJob
from longnote.matcher.model import shards
from longnote.matcher.note_table import NoteTable, read_shard
from longnote.matcher.notes import Notes
from longnote.schema import vector_matrix

_STATISTIC = "mean_of_token_mean"


def read_notes(job: EncodingJob, corpus: Corpus, note_table: NoteTable) -> tuple[Notes, dict[str, Any]]:
    """Encode what the store lacks, and count the terms. Also returns the summary of the encoding."""
    stored, encoding = job.run(corpus)
    buckets = note_table.notes.groupby("bucket")["position"]
    places = [(bucket, shard) for bucket, positions in buckets for shard in shards(positions.to_numpy())]
    notes = Notes.joined(list(job.runtime.map(read_shard, corpus, places)))
    pieces = (piece.filter(pc.invert(piece["is_error"])) for piece in stored.read_all([_STATISTIC]))
    vectors = np.vstack([vector_matrix(piece[_STATISTIC]) for piece in pieces])
    return replace(notes, vectors=vectors), encoding
