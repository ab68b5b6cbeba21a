"""Fused attention within each of the segments that lie end to end in a matrix. It needs no mask."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.varlen import varlen_attn

from longnote.encoders.inference.tensors import to_device
from longnote.encoders.inputs.batching import Batch

# From queries, keys and values side by side, (tokens, 3 * width), to (tokens, width).
Attention = Callable[[Tensor], Tensor]

_MOST_SCORES = 400_000
_LARGEST_SUM = 2.0**112  # bf16 reaches 2**128, which leaves room for the values


def has_flash_attention(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    """Whether torch can run FlashAttention on this device, in this type and for heads of this width."""
    if device.type != "cuda":
        return False
    probe = torch.empty(1, 1, 8, head_width, device=device, dtype=dtype)
    parameters = torch.backends.cuda.SDPAParams(probe, probe, probe, None, 0.0, False, False)
    return head_width % 8 == 0 and torch.backends.cuda.can_use_flash_attention(parameters)


def gains_by_bf16() -> bool:
    """Whether this CPU multiplies faster in bf16. Not all ARM CPUs that have its instructions do."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def attention_for(
    heads: int, width: int, device: torch.device, dtype: torch.dtype, batch: Batch
) -> Attention:
    """The attention function for a batch: one FlashAttention kernel, or a call for each segment length."""
    if not has_flash_attention(device, dtype, width // heads):
        return partial(_by_stretch, heads, batch.stretches)
    bounds = to_device(np.append(0, batch.lengths.cumsum()).astype(np.int32), device)
    return partial(_in_one_kernel, heads, bounds, int(batch.lengths.max()))


def _in_one_kernel(heads: int, bounds: Tensor, longest: int, projected: Tensor) -> Tensor:
    query, key, value = projected.view(len(projected), 3, heads, -1).unbind(1)
    attended = varlen_attn(query, key, value, bounds, bounds, longest, longest)
    assert isinstance(attended, Tensor)
    return attended.flatten(1)


def _by_stretch(heads: int, stretches: list[tuple[int, int]], projected: Tensor) -> Tensor:
    attend: Callable[..., Tensor] = functional.scaled_dot_product_attention
    if projected.is_cpu and projected.dtype == torch.bfloat16 and gains_by_bf16():
        attend = _by_products
        stretches = [piece for stretch in stretches for piece in _fitting_the_cache(heads, *stretch)]
    sizes = [count * length for count, length in stretches]
    attended = projected.new_empty(len(projected), projected.shape[1] // 3)
    for shape, source, target in zip(stretches, projected.split(sizes), attended.split(sizes), strict=True):
        # Each is (segments, heads, length, head width).
        query, key, value = source.view(*shape, 3, heads, -1).permute(2, 0, 3, 1, 4)
        result = attend(query, key, value)
        target.view(*shape, heads, -1).copy_(result.transpose(1, 2))
    return attended


def _fitting_the_cache(heads: int, count: int, length: int) -> list[tuple[int, int]]:
    """Cut a stretch. That also leaves fewer shapes, for each of which oneDNN compiles a kernel."""
    most = max(_MOST_SCORES // (heads * length**2), 1)
    return [(min(most, count - start), length) for start in range(0, count, most)]


def _by_products(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """In bf16 on a CPU without AMX, this takes under half the time of torch's fused attention.

    Softmax is the slow part, so this does not first subtract each row's maximum, and divides last.
    """
    scale = math.log2(math.e) / math.sqrt(query.shape[-1])
    weights = ((query * scale) @ key.contiguous().mT).exp2_()
    sums = weights.sum(-1, keepdim=True)
    attended = (weights @ value.contiguous()).div_(sums)
    least, most = sums.aminmax()
    if not (least.item() > 1 / _LARGEST_SUM and most.item() < _LARGEST_SUM):
        # Only the heads that went out of range, or a segment's vector would depend on its neighbours.
        redone = (sums.clamp(1 / _LARGEST_SUM, _LARGEST_SUM) != sums).flatten(2).any(2)
        query, key, value = (part[redone][None] for part in (query, key, value))
        attended[redone] = functional.scaled_dot_product_attention(query, key, value)[0]
    return attended
