"""Choose the wrong charts in which the matcher imagines each note, to learn what a misfiled note looks like."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from longnote.matcher.evidence.candidates import CandidateIndex
from longnote.matcher.evidence.extraction import RANDOM, SIMILAR
from longnote.matcher.inputs.notes import NO_PEERS
from longnote.schema import Indices
from longnote.sharding import row_batches

_NEAREST_IN_TIME = 16  # peers, of whom one is drawn


def swap_charts(index: CandidateIndex, notes: Indices, seeds: Indices) -> Indices:
    """For each note, some random charts and then some similar ones. -1 is none.

    The similar charts are its peers'. If no note has peers, there is one: the chart most like its own.
    """
    owner = index.owner
    peers = index.signatures.peers
    day = index.signatures.day
    count = owner.max() + 1
    randoms = RANDOM.stop - RANDOM.start
    similars = SIMILAR.stop - SIMILAR.start
    swaps = np.full((len(notes), randoms + similars), -1)
    if count < 2:
        return swaps
    if (peers == NO_PEERS).all():
        swaps[:, randoms] = _look_alikes(index)[owner[notes]]
    for row, note in enumerate(notes):
        rng = np.random.default_rng(seeds[row])
        swaps[row, :randoms] = (owner[note] + rng.integers(1, count, randoms)) % count
        if peers[note] == NO_PEERS:
            continue
        near = np.flatnonzero((peers == peers[note]) & (owner != owner[note]))
        if not np.isnan(day[note]):
            near = rng.permutation(near)  # as many notes may share a date
            near = near[np.argsort(abs(day[near] - day[note]), kind="stable")[:_NEAREST_IN_TIME]]
        if len(near):
            swaps[row, randoms:] = owner[rng.choice(near, similars)]
    return swaps


def _look_alikes(index: CandidateIndex) -> Indices:
    """For each chart, the other that is nearest to it as a whole, in terms and in meaning."""
    notes = np.arange(len(index.owner))
    members = sparse.csr_array((np.ones(len(notes), np.float32), (index.owner, notes)))
    terms, vectors = (
        normalize(members @ part) for part in (index.signatures.terms, index.signatures.vectors)
    )
    postings = terms.T.tocsr()
    nearest = []
    for rows in row_batches(len(vectors), 256):
        scores = (terms[rows] @ postings).toarray() + 0.1 * vectors[rows] @ vectors.T
        scores[np.arange(len(rows)), rows] = -np.inf
        nearest.append(scores.argmax(axis=1))
    return np.concatenate(nearest)
