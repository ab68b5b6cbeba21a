"""Start a BERT from the corpus's words and topics, which linear algebra finds in a minute."""

from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from torch import nn

from longnote.encoders.recipe import Recipe
from longnote.matcher.vectors.semantic import learn_metric
from longnote.schema import Floats, Indices, normalised
from longnote.tasks.adapt.contrastive.vocabulary import add_words
from longnote.tasks.adapt.sample import Sample
from longnote.tasks.adapt.tokens import chart_topics, count_tokens, token_weights

_TOPICS_A_DIMENSION = 2
_SHRINKAGE = 0.1
_LAYERS_WEIGHT = 0.05


def can_start_from_topics(recipe: Recipe, sample: Sample) -> bool:
    """Only a mean of tokens reads the embeddings. A dense layer, as an adapted model has, expects the old states."""
    native = recipe.native
    assert native is not None
    is_mean = native.poolings == ("mean",) and not any(native.steps)
    return recipe.checkpoint.is_packable and is_mean and sample.patients >= recipe.checkpoint.width


@torch.no_grad()
def start_from_topics(model: Any, tokenizer: Any, sample: Sample, least_patients: int, seed: int) -> int:
    """Give a model the sample's words and topics, and return the number of words that were added.

    A mean of such embeddings tells patients apart better than a general model's layers do. So those are turned
    down, and training decides how much of them to bring back.
    """
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    added = add_words(model, backend, sample.charts(), least_patients)
    table = model.get_input_embeddings().weight
    counts = count_tokens(backend, sample.texts, tokenizer.unk_token_id)[:, : len(table)]
    rows = counts.shape[1]
    table[:rows] = torch.from_numpy(_with_topics(table[:rows].numpy(), counts, sample.owners, seed))
    _turn_down(model)
    return added


def _with_topics(embeddings: Floats, counts: sparse.csr_array, owners: Indices, seed: int) -> Floats:
    """Of the embeddings and the topics side by side, the directions that best tell charts apart."""
    width = embeddings.shape[1]
    shares = normalize(counts, "l1")
    topics = chart_topics(counts, owners, _TOPICS_A_DIMENSION * width, seed) * token_weights(counts)[:, None]
    parts = [topics, normalised(embeddings)]
    both = np.hstack([part / np.linalg.norm(_centred(shares @ part)) for part in parts])
    metric = learn_metric(_centred(normalised(shares @ both)), owners, _SHRINKAGE, 0)
    table = normalised(both @ metric[:, :width])
    # Turned to agree with the old embeddings, which are what the layers know how to read.
    rotation = linalg.orthogonal_procrustes(table, embeddings)[0]
    return table @ rotation * np.median(np.linalg.norm(embeddings, axis=1))


def _centred(vectors: Floats) -> Floats:
    return vectors - vectors.mean(axis=0)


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
