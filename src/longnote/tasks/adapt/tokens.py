"""What a sample says of its tokens: which of them patients share, how much each weighs, and their topics."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer

from longnote.matcher.vectors.semantic import fit_topics
from longnote.schema import Floats, Indices
from longnote.sharding import row_batches
from longnote.text.tfidf import document_frequency, weigh

_TEXTS_AT_ONCE = 256
_RARITY_POWER = 1.5
_ITERATIONS = 4  # the last of a thousand topics are slow to settle, and they hold the rare words
_CHARTS_A_TOPIC = 2


def shared_tokens(charts: Iterable[Iterable[str]], least_patients: int, most: int) -> set[str]:
    """The commonest tokens that these many charts hold, given the distinct tokens of each."""
    patients: Counter[str] = Counter()
    for chart in charts:
        patients.update(chart)
    shared = [token for token, count in patients.items() if count >= least_patients]
    return set(sorted(shared, key=lambda token: (-patients[token], token))[:most])


def count_tokens(tokenizer: Tokenizer, texts: Sequence[str], unknown: int | None) -> sparse.csr_array:
    """How often each text holds each token but the `unknown` one."""
    tokens = max(tokenizer.get_vocab().values()) + 1
    counted = [sparse.csr_array((0, tokens), dtype=np.float32)]
    for rows in row_batches(len(texts), _TEXTS_AT_ONCE):
        encoded = tokenizer.encode_batch_fast([texts[i] for i in rows], add_special_tokens=False)
        ids = np.concatenate([np.array(each.ids, np.int32) for each in encoded])
        places = np.arange(len(rows), dtype=np.int32).repeat(list(map(len, encoded)))
        shape = (len(rows), tokens)
        counted.append(sparse.csr_array(((ids != unknown).astype(np.float32), (places, ids)), shape))
    counts = sparse.vstack(counted, format="csr")
    counts.eliminate_zeros()
    return counts


def token_weights(counts: sparse.csr_array) -> Floats:
    """Rare tokens weigh more. A mean cannot take the logarithm of a count, so those that texts repeat weigh less."""
    repeats = np.maximum(counts.sum(axis=0), 1) / np.maximum(document_frequency(counts), 1)
    return _rarity(counts) / np.sqrt(repeats)


def chart_topics(counts: sparse.csr_array, owners: Indices, most: int, seed: int) -> Floats:
    """Latent semantic analysis of the charts, as (tokens, topics). Few charts get fewer than `most` topics."""
    filing = sparse.csr_array((np.ones(len(owners), np.float32), (owners, np.arange(len(owners)))))
    charts = normalize(filing @ weigh(counts, _rarity(counts)))
    tokens = int(np.count_nonzero(document_frequency(counts)))
    count = min(most, max(charts.shape[0] // _CHARTS_A_TOPIC, 1), tokens)
    return np.ascontiguousarray(fit_topics(charts, count, _ITERATIONS, seed))


def _rarity(counts: sparse.csr_array) -> Floats:
    return np.log((counts.shape[0] + 1) / (document_frequency(counts) + 0.5)) ** _RARITY_POWER
