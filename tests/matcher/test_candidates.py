from types import SimpleNamespace

import numpy as np
from scipy import sparse

from longnote.matcher.candidates import CandidateIndex, _affordable


def test_in_a_large_corpus_a_chart_is_found_by_terms_that_a_hundred_notes_hold():
    """Each term is in about 100 of 40,000 notes, and the last two notes share all of theirs."""
    rng, count = np.random.default_rng(0), 40_000
    terms = rng.integers(2000, size=(count, 5))
    terms[-1] = terms[-2]
    rows = sparse.csr_array((np.ones(terms.size, np.float32), (np.arange(count).repeat(5), terms.ravel())))
    prepared = SimpleNamespace(
        vectors=rng.normal(size=(count, 8)).astype(np.float32),
        metrics=[np.eye(8, dtype=np.float32)],
        terms=dict.fromkeys(("words", "phrases"), SimpleNamespace(rows=rows)),
    )
    [found] = CandidateIndex.of(prepared, "exact").charts(
        prepared, np.array([count - 1]), np.arange(count), 4
    )
    assert count - 2 in found


def test_a_note_spends_its_budget_on_its_rarest_terms():
    postings = sparse.csr_array(np.arange(6000) < np.array([[6000], [10], [5000], [3000]]), dtype=np.float32)
    notes = sparse.csr_array(np.float32([[1, 1, 1, 1], [0, 0, 0, 0], [1, 0, 0, 0]]))
    assert _affordable(notes, postings).toarray().tolist() == [[0, 1, 1, 1], [0, 0, 0, 0], [1, 0, 0, 0]]
