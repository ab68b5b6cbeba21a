"""TF-IDF and the tokenisers of saved models, against scikit-learn."""

import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from longnote.errors import InputError
from longnote.text.tfidf import Tfidf, term_counter
from longnote.text.tokenisers import ALPHANUMERIC, tokeniser_named
from longnote.text.words import words

TEXTS = ["HER2+ HER2+ Barré 1.4", "HER2- \ufb01ne, 500mg a_b", "Мой İ 1.4 barre barre barre", "..."]


def test_the_vectors_are_scikit_learns():
    reference = TfidfVectorizer(analyzer=words, sublinear_tf=True).fit(TEXTS)
    model, vectors = Tfidf.fit(iter(TEXTS))
    others = ["unseen", "her2+ and barre, barre"]
    assert vectors.toarray() == pytest.approx(reference.transform(TEXTS).toarray(), abs=1e-6)
    assert model.vectors(others).toarray() == pytest.approx(reference.transform(others).toarray(), abs=1e-6)


def test_earlier_outcome_models_get_the_terms_that_they_were_fitted_on():
    released = CountVectorizer(ngram_range=(1, 2), strip_accents="unicode", token_pattern=r"\w+")
    counter = term_counter(ALPHANUMERIC, with_phrases=True)
    assert list(map(counter.build_analyzer(), TEXTS)) == list(map(released.build_analyzer(), TEXTS))


def test_texts_without_words_and_a_later_tokeniser_are_refused():
    with pytest.raises(InputError, match="no words"):
        Tfidf.fit(["...", ""])
    with pytest.raises(InputError, match="Upgrade longnote"):
        tokeniser_named("clinical-99")
