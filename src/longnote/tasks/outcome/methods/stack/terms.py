"""Words and two-word phrases as sparse matrices, in memory that does not hold the texts."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from longnote.errors import InputError
from longnote.text.tfidf import term_counter, with_values
from longnote.training.documents import pieces_of
from longnote.training.matrices import Matrix

_MOST_TERMS = 100_000
_FEWEST_EXAMPLES = 2
_SAMPLE_CHARACTERS = 15_000_000
_MOST_OF_ONE = 50_000


def learn_terms(shuffled_texts: Iterable[str]) -> list[str]:
    """The terms that occur in the most texts of a bounded sample: the words, and then the phrases."""
    sample = []
    size = 0
    for text in shuffled_texts:
        sample.append(text[-_MOST_OF_ONE:])
        size += len(sample[-1])
        if size > _SAMPLE_CHARACTERS:
            break
    counter = term_counter(with_phrases=True, binary=True, min_df=_FEWEST_EXAMPLES, max_features=_MOST_TERMS)
    try:
        return sorted(counter.fit(sample).get_feature_names_out(), key=lambda term: " " in term)
    except ValueError:
        raise InputError("The training examples have no word in common.") from None


def count_words_and_phrases(texts: Iterable[str], terms: list[str], tokeniser: str) -> dict[str, Matrix]:
    """The counts of the `words`, and of the `phrases` if there are any. Apart, each can have its own penalty."""
    counter = term_counter(tokeniser, with_phrases=True, vocabulary=terms)
    word_count = sum(" " not in term for term in terms)
    batches: dict[str, list[Matrix]] = {"words": [], "phrases": []}
    for counts in map(counter.transform, pieces_of(texts)):
        batches["words"].append(counts[:, :word_count])
        batches["phrases"].append(counts[:, word_count:])
    return {name: sparse.vstack(own, "csr") for name, own in batches.items() if own[0].shape[1]}


def presence(terms: Matrix) -> Matrix:
    """1 wherever an example has a term."""
    return with_values(terms, np.ones_like(terms.data))
