"""Start a BERT from the corpus's topics, which linear algebra finds in seconds."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from torch import nn

from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.matcher.vectors.semantic import fit_topics
from longnote.text.tfidf import document_frequency, weigh
from longnote.training.documents import pieces_of

_MOST_NOTES = 20_000
_TOKENS_A_NOTE = 1024
_NOTES_A_TOPIC = 8
_TOPICS_WEIGHT = 1.5  # against the model's own word embeddings
_LAYERS_WEIGHT = 0.2


def can_start_from_topics(recipe: Recipe) -> bool:
    """Only a mean of tokens reads the embeddings. A dense layer, as an adapted model has, expects the old states."""
    native = recipe.native
    assert native is not None
    return recipe.checkpoint.is_packable and native.poolings == ("mean",) and not any(native.steps)


def count_tokens(notes: Iterable[str], recipe: Recipe) -> sparse.csr_array:
    """How often each token is in each of the first notes."""
    segmenter = Segmenter(replace(recipe, window=_TOKENS_A_NOTE, overflow="cut"))
    rows = []
    for piece in pieces_of(islice(notes, _MOST_NOTES)):
        cut = segmenter(piece)
        rows += [np.array(cut.distinct[i][len(segmenter.prompt_ids) :], np.int32) for i in cut.sequence]
    places = np.arange(len(rows)).repeat([len(row) for row in rows]), np.concatenate(rows)
    ones = np.ones(len(places[0]), np.float32)
    return sparse.csr_array((ones, places), (len(rows), recipe.checkpoint.vocabulary))


@torch.no_grad()
def start_from_topics(model: Any, counts: sparse.csr_array, seed: int) -> None:
    """Add to each token's embedding its place among the topics, and let the embeddings reach the last layer.

    A mean of a general model's embeddings tells patients apart better than its layers do, so those are turned
    down, and training decides how much of them to bring back.
    With too few notes for sound topics, the model stays as it is.
    """
    table = model.get_input_embeddings().weight
    tokens = np.flatnonzero(document_frequency(counts))
    width = table.shape[1]
    if counts.shape[0] < _NOTES_A_TOPIC * width or len(tokens) <= width:
        return
    counts = counts[:, tokens]
    rarity = np.log((counts.shape[0] + 1) / (document_frequency(counts) + 0.5))
    terms = weigh(counts, rarity)
    topics = fit_topics(terms, width + 1, seed=seed)[:, 1:]  # the first is what all notes share
    topics = topics * rarity[:, None] / np.sqrt(np.linalg.norm(terms @ topics, axis=0) + 1e-6)

    # Turned to agree with the embeddings, so that the two add up and do not blur each other.
    shares = normalize(counts, "l1")
    by_model = shares @ table[tokens].cpu().numpy()
    by_model -= by_model.mean(axis=0)
    by_topics = shares @ topics
    rotation = linalg.orthogonal_procrustes(by_topics, by_model)[0]
    added = topics @ rotation * (_TOPICS_WEIGHT * by_model.std() / by_topics.std())
    table[tokens] += torch.from_numpy(added).to(table)
    _turn_down(model)


def _turn_down(model: Any) -> None:
    """Move a BERT most of the way to one that gives each token its own embedding, normalised."""
    scaled = [model.embeddings.position_embeddings, model.embeddings.token_type_embeddings]
    for layer in model.encoder.layer:
        scaled += [layer.attention.output.dense, layer.output.dense]
    for weights in nn.ModuleList(scaled).parameters():
        weights.mul_(_LAYERS_WEIGHT)
    for norm in model.modules():
        if isinstance(norm, nn.LayerNorm):
            norm.weight.copy_(1 + _LAYERS_WEIGHT * (norm.weight / norm.weight.median() - 1))
            norm.bias.mul_(_LAYERS_WEIGHT)
