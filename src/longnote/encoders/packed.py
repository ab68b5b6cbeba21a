"""The CPU fast path: BERT and its kin with no padding at all.

A batch's tokens lie end to end in one matrix, so the linear layers, which are nearly all of the
arithmetic, see real tokens only. Attention runs on each stretch of equally long segments.
"""

from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from longnote.encoders.batching import Batch

_FAMILY = {"bert", "roberta", "xlm-roberta", "camembert"}


def can_pack(model: Any) -> bool:
    config = model.config
    return (
        model.device.type == "cpu"
        and config.model_type in _FAMILY
        and config.hidden_act == "gelu"
        and not config.is_decoder
    )


def prefers_onednn() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(torch.backends.mkldnn.is_available())


class _Linear:
    """Linear layers side by side.

    With AVX-512, oneDNN on reordered weights beats torch's default product, which leaves those
    instructions unused on AMD processors. With AVX2 alone the default is the faster.
    """

    def __init__(self, *layers: torch.nn.Linear, gelu: bool = False) -> None:
        self.weight = torch.cat([layer.weight.detach() for layer in layers])
        self.bias = torch.cat([layer.bias.detach() for layer in layers])
        self.gelu = gelu
        if prefers_onednn() and self.weight.dtype == torch.float32:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 1024)

    def __call__(self, states: Tensor) -> Tensor:
        if self.weight.is_mkldnn:
            activation: tuple[str, list[float], str] = ("gelu", [], "none") if self.gelu else ("none", [], "")
            return torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, *activation)
        states = functional.linear(states, self.weight, self.bias)
        return torch.ops.aten.gelu_(states) if self.gelu else states

    def add_to(self, residual: Tensor, states: Tensor) -> Tensor:
        """`residual + self(states)`, which may overwrite `residual` to save a pass over memory."""
        if self.weight.is_mkldnn:
            return self(states).add_(residual)
        return residual.add_(self.bias).addmm_(states, self.weight.T)


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention = layer.attention.self
        self.heads = attention.num_attention_heads
        self.project = _Linear(attention.query, attention.key, attention.value)
        self.mix = _Linear(layer.attention.output.dense)
        self.mix_norm = layer.attention.output.LayerNorm
        self.expand = _Linear(layer.intermediate.dense, gelu=True)
        self.contract = _Linear(layer.output.dense)
        self.contract_norm = layer.output.LayerNorm

    def __call__(self, states: Tensor, shapes: list[tuple[int, int]]) -> Tensor:
        """`states` is (tokens, width); `shapes` holds (segments, length) for each stretch."""
        sizes = [count * length for count, length in shapes]
        attended = torch.empty_like(states)
        for shape, source, target in zip(
            shapes, self.project(states).split(sizes), attended.split(sizes), strict=True
        ):
            # Each is (segments, heads, length, head width).
            query, key, value = source.view(*shape, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            result = functional.scaled_dot_product_attention(query, key, value)
            target.view(*shape, self.heads, -1).copy_(result.transpose(1, 2))
        states = self.mix_norm(self.mix.add_to(states, attended))
        return self.contract_norm(self.contract.add_to(states, self.expand(states)))


class PackedBert:
    def __init__(self, model: Any) -> None:
        self.embeddings = model.embeddings
        self.layers = [_Layer(layer) for layer in model.encoder.layer]

    def __call__(self, batch: Batch) -> Tensor:
        """The last layer's states, (segments, longest, width), zero at padding."""
        shapes = [(len(list(stretch)), length) for length, stretch in groupby(batch.lengths.tolist())]
        stretches = torch.from_numpy(batch.ids).split([count for count, _ in shapes])
        states = torch.cat(
            [
                self.embeddings(input_ids=ids[:, :length]).flatten(0, 1)
                for ids, (_, length) in zip(stretches, shapes, strict=True)
            ]
        )
        for layer in self.layers:
            states = layer(states, shapes)
        padded = states.new_zeros(*batch.ids.shape, states.shape[1])
        padded[torch.from_numpy(batch.mask)] = states
        return padded
