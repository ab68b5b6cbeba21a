"""The fast path: BERT and its kin with no padding at all.

A batch's tokens lie end to end in one matrix, so the linear layers, which are nearly all of the
arithmetic, see real tokens only.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longnote.encoders.inference.attention import Attention, attention_for
from longnote.encoders.inference.tensors import to_device
from longnote.encoders.inputs.batching import Batch, Template

_FAMILY = {"bert", "roberta", "xlm-roberta", "camembert"}

# A linear layer, given its input and a buffer that it may use. It may overwrite an input that is no residual.
Step = Callable[[Tensor, Tensor], Tensor]
# Makes one from its name, its weight, its bias, and whether GELU follows.
StepMaker = Callable[[str, Tensor, Tensor, bool], Step]


def can_pack(model: Any, template: Template) -> bool:
    """Whether `PackedBert`, and so int8, computes exactly what this model does."""
    config = model.config
    is_bert = config.model_type in _FAMILY and config.hidden_act == "gelu" and not config.is_decoder
    return is_bert and template.types_after is None


def prefers_onednn() -> bool:
    """Whether this CPU multiplies matrices faster with oneDNN than with torch's default."""
    has_functions = all(
        hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise")
    )
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and has_functions  # which are private to torch


def linear_weights(layer: Any) -> dict[str, tuple[Tensor, Tensor]]:
    """The weight and bias of a layer's four products, in the order of their use."""
    attention = layer.attention.self
    side_by_side = {
        "project": [attention.query, attention.key, attention.value],
        "mix": [layer.attention.output.dense],
        "expand": [layer.intermediate.dense],
        "contract": [layer.output.dense],
    }
    return {
        name: (torch.cat([p.weight.detach() for p in parts]), torch.cat([p.bias.detach() for p in parts]))
        for name, parts in side_by_side.items()
    }


def embed_tokens(embeddings: Any, batch: Batch) -> Tensor:
    """The first layer's input, (tokens, width)."""
    positions = np.broadcast_to(np.arange(batch.ids.shape[1]), batch.ids.shape)
    if (padding := embeddings.position_embeddings.padding_idx) is not None:  # as RoBERTa and its kin count
        is_text = batch.ids != padding
        positions = is_text.cumsum(axis=1) * is_text + padding
    device = embeddings.word_embeddings.weight.device
    ids, positions_on_device = (to_device(array[batch.mask], device) for array in (batch.ids, positions))
    states = embeddings.word_embeddings(ids).add_(embeddings.token_type_embeddings.weight[0])
    return embeddings.LayerNorm(states.add_(embeddings.position_embeddings(positions_on_device)))


class Linear:
    """A linear layer for inference, by the faster of torch's two matrix products.

    With AVX-512, oneDNN on reordered weights beats torch's default product, which leaves those
    instructions unused on AMD processors. With AVX2 alone the default is the faster.
    """

    def __init__(self, name: str, weight: Tensor, bias: Tensor, gelu: bool) -> None:
        self.name, self.weight, self.bias, self.gelu = name, weight, bias, gelu
        if weight.is_cpu and weight.dtype == torch.float32 and prefers_onednn():
            self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)

    def __call__(self, states: Tensor, room: Tensor) -> Tensor:
        """Apply the layer, and any GELU. The result may lie in the buffer `room`."""
        if self.weight.is_mkldnn:
            activation: tuple[str, list[float], str] = ("gelu", [], "none") if self.gelu else ("none", [], "")
            return torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, *activation)
        result = room[: len(states) * len(self.bias)].view(len(states), -1)
        torch.addmm(self.bias, states, self.weight.T, out=result)
        return torch.ops.aten.gelu_(result) if self.gelu else result


class _Layer:
    def __init__(self, layer: Any, number: int, linear: StepMaker) -> None:
        self.project, self.mix, self.expand, self.contract = (
            linear(f"{number}.{name}", *weights, name == "expand")
            for name, weights in linear_weights(layer).items()
        )
        self.mix_norm, self.contract_norm = layer.attention.output.LayerNorm, layer.output.LayerNorm

    def __call__(self, states: Tensor, attend: Attention, wide: Tensor, narrow: Tensor) -> Tensor:
        states = self.mix_norm(self.mix(attend(self.project(states, wide)), narrow).add_(states))
        return self.contract_norm(self.contract(self.expand(states, wide), narrow).add_(states))


class PackedBert:
    """BERT's forward pass over segments that are packed end to end, without padding."""

    def __init__(self, model: Any, linear: StepMaker = Linear) -> None:
        config = model.config
        self.embeddings = model.embeddings
        self.layers = [_Layer(layer, number, linear) for number, layer in enumerate(model.encoder.layer)]
        self.attention = partial(
            attention_for, config.num_attention_heads, config.hidden_size, model.device, model.dtype
        )
        self.widths = max(config.intermediate_size, 3 * config.hidden_size), config.hidden_size

    def __call__(self, batch: Batch) -> Tensor:
        """The last layer's states, (tokens, width)."""
        states, attend = embed_tokens(self.embeddings, batch), self.attention(batch)
        # The layers share these. On a CPU, fresh memory for each product costs 3% in page faults.
        rooms = [states.new_empty(len(states) * width) for width in self.widths]
        for layer in self.layers:
            states = layer(states, attend, *rooms)
        return states
