"""Give a model the corpus's own words, which it would otherwise spell with several pieces each."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from tokenizers import Tokenizer, models

from longnote.encoders.models.quiet import quiet_transformers
from longnote.tasks.adapt.tokens import shared_tokens

_MOST_WORDS = 30_000


@torch.no_grad()
@quiet_transformers()
def add_words(model: Any, tokenizer: Tokenizer, charts: Iterable[Sequence[str]], least_patients: int) -> int:
    """Add the words that these many charts share, each as the sum of its pieces, and return their number.

    Only WordPiece takes whole words without new rules, so any other tokenizer stays as it is.
    """
    spelling = tokenizer.model
    if not isinstance(spelling, models.WordPiece):
        return 0
    vocabulary = tokenizer.get_vocab()
    new_in_charts = (
        {word for word in _words(tokenizer, chart) if word not in vocabulary} for chart in charts
    )
    words = sorted(shared_tokens(new_in_charts, least_patients, _MOST_WORDS))
    first = max(vocabulary.values()) + 1
    table = model.resize_token_embeddings(first + len(words), mean_resizing=False).weight
    usual_length = table[:first].norm(dim=1).median()
    for row, word in enumerate(words, first):
        pieces = table[[piece.id for piece in spelling.tokenize(word)]].sum(dim=0)
        table[row] = pieces * usual_length / pieces.norm()
        vocabulary[word] = row
    tokenizer.model = models.WordPiece(
        vocabulary,
        unk_token=spelling.unk_token,
        continuing_subword_prefix=spelling.continuing_subword_prefix,
        max_input_chars_per_word=spelling.max_input_chars_per_word,
    )
    return len(words)


def _words(tokenizer: Tokenizer, texts: Sequence[str]) -> list[str]:
    text = " ".join(set(" ".join(texts).split()))
    if tokenizer.normalizer:
        text = tokenizer.normalizer.normalize_str(text)
    return [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)]
