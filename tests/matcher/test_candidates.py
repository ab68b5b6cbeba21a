from functools import reduce

import numpy as np
import pytest
from scipy import sparse

from longnote.matcher.evidence.candidates import _COLUMNS, CandidateIndex, Hits, Signatures
from longnote.schema import normalised

NOTES, CHARTS = 300, 100


@pytest.fixture(scope="module")
def signatures():
    rng = np.random.default_rng(0)
    terms = sparse.random_array((NOTES, 500), density=0.1, format="csr", dtype=np.float32, rng=rng)
    terms.resize(NOTES, _COLUMNS)
    vectors = normalised(rng.normal(size=(NOTES, 8))).astype(np.float32)
    return Signatures(vectors, terms, rng.integers(3, size=NOTES), rng.uniform(0, 99, NOTES))


def test_a_search_block_by_block_finds_what_comparing_every_pair_does(signatures):
    owner, queries = np.arange(NOTES) // 3, np.arange(0, NOTES, 7)
    found = []
    for rows in np.split(np.arange(NOTES), [90, 96]):
        themselves = np.where(np.isin(queries, rows), queries - rows[0], -1)
        found.append(CandidateIndex(signatures[rows], owner[rows]).search(signatures[queries], 5, themselves))
    hits = reduce(Hits.merged_with, found)

    terms, is_peer = signatures.terms[:, :500].toarray(), signatures.peers[:, None] == signatures.peers
    routes = [signatures.vectors @ signatures.vectors.T, terms @ terms.T]
    routes += [
        np.where(is_peer, near, -np.inf)
        for near in (routes[1], -abs(signatures.day[:, None] - signatures.day))
    ]
    for route, scores in enumerate(routes):
        np.fill_diagonal(scores, -np.inf)
        expected = -np.sort(-scores.reshape(NOTES, CHARTS, 3).max(axis=2))[queries, :5]
        assert hits.scores[:, route] == pytest.approx(expected, abs=1e-4)
        of_hits = np.take_along_axis(
            scores.reshape(NOTES, CHARTS, 3).max(axis=2)[queries], hits.charts[:, route], 1
        )
        assert of_hits == pytest.approx(expected, abs=1e-4)


def test_signatures_come_back_from_a_slice_of_their_table(signatures):
    found = Signatures.from_table(signatures.to_table().slice(10), signatures.peers[10:], signatures.day[10:])
    assert found.vectors == pytest.approx(signatures.vectors[10:], abs=1e-3)
    assert abs(found.terms - signatures.terms[10:]).max() < 1e-3
