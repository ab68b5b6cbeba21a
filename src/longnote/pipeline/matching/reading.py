"""From a corpus to what the matcher knows of its notes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from longnote.corpus.parts import Corpus
from longnote.encoders.notes import NoteEncoder
from longnote.models.matcher.matcher import shards
from longnote.models.matcher.notes import Notes
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.matching.spread import on_ray
from longnote.schema import vector_matrix
from longnote.tasks.roster import Roster, read_shard

_STATISTIC = "mean_of_token_mean"


def read_notes(job: EncodingJob, corpus: Corpus, roster: Roster) -> tuple[Notes, dict[str, Any]]:
    """Encode what the store lacks, and count the terms. Also returns the summary of the encoding."""
    stored, encoding = job.run(corpus)
    buckets = roster.notes.groupby("bucket")["position"]
    places = [(bucket, shard) for bucket, positions in buckets for shard in shards(positions.to_numpy())]
    notes = Notes.joined(list(on_ray(read_shard, corpus, places)))
    pieces = (piece.filter(pc.invert(piece["is_error"])) for piece in stored.read_all([_STATISTIC]))
    vectors = np.vstack([vector_matrix(piece[_STATISTIC]) for piece in pieces])
    return replace(notes, vectors=vectors), encoding


def read_text(job: EncodingJob, text: str) -> Notes:
    """One text, encoded here. Its vector is not stored."""
    return Notes.read([text], vector_matrix(NoteEncoder(job.recipe)([text]).statistics()[_STATISTIC]))
