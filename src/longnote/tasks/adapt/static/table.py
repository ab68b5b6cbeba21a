"""Learn a vector for each token: the audit's topics and metric, multiplied out into one table."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from longnote.matcher.vectors.semantic import learn_metric
from longnote.schema import Floats, Indices, normalised
from longnote.tasks.adapt.tokens import chart_topics, token_weights

_SHRINKAGE = 0.2
_EMPHASIS = 0.3
# The weight of random directions, with a topic for every dimension and with none.
_LEAST_RANDOM = 0.25
_MOST_RANDOM = 0.55


def random_table(tokens: int, dimensions: int, seed: int) -> Floats:
    """A table that has learned nothing. The unknown token, which is the first, has no direction."""
    table = normalised(np.random.default_rng(seed).standard_normal((tokens, dimensions), np.float32))
    table[0] = 0
    return table


def learn_table(counts: sparse.csr_array, owners: Indices, dimensions: int, seed: int) -> Floats:
    """A row for each column of `counts`, such that the mean of a text's rows is near that of its owner's others."""
    weights = token_weights(counts)
    topics = chart_topics(counts, owners, dimensions, seed)
    count = topics.shape[1]
    metric = _metric(normalize(counts @ sparse.diags_array(weights)) @ topics, owners)

    # What the topics miss of a token gets a random direction, so that new patients' rare words still match.
    table = random_table(len(topics), dimensions, seed)
    table -= topics @ (topics.T @ table)
    table *= np.interp(count, [0, dimensions], [_MOST_RANDOM, _LEAST_RANDOM])
    table[:, :count] += topics @ metric
    table *= weights[:, None]
    table[0] = 0
    return table


def _metric(vectors: Floats, owners: Indices) -> Floats:
    """The audit's metric, at the vectors' own scale. A table cannot subtract their mean, so it drops that axis."""
    mean = vectors.mean(axis=0)
    centred = vectors - mean
    metric = learn_metric(centred, owners, _SHRINKAGE, _EMPHASIS)
    metric *= np.linalg.norm(centred) / (np.linalg.norm(centred @ metric) + 1e-9)
    common = normalised(mean @ metric)
    return metric - np.outer(metric @ common, common)
