"""Check the packed and the plain forward pass against transformers' own in fp32."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from longnote.encoders.inference.attention import has_flash_attention
from longnote.encoders.inference.cache import SegmentCache
from longnote.encoders.inference.forward import DTYPES, SegmentEncoder, plain_states, pool_notes
from longnote.encoders.inference.packed import can_pack
from longnote.encoders.inputs.batching import Template
from longnote.encoders.models.loading import load_model
from longnote.errors import InputError
from on_gpu.machine import prepare
from on_gpu.models import folder_of, random_segments, tokenizer_of, window_of, workloads
from on_gpu.sections import Bench, CheckFailed

_LEAST_COSINES = {"fp32": 0.99999, "fp16": 0.999, "bf16": 0.99}
# A random model gives all texts much the same vector, so a high cosine alone would prove little.
_MOST_ERROR_OVER_SPREAD = 0.25


def check(bench: Bench, name: str) -> Iterator[tuple]:
    prepare(bench)
    folder, tokenizer, window = folder_of(bench, name), tokenizer_of(bench), window_of(bench, name)
    # Like and unlike lengths, on both sides of the kernels' blocks.
    lengths = np.minimum([5, 8, 8, 17, 31, 31, 64, 129, 200, 300, window - 1, window], window)
    segments = random_segments(bench, lengths)
    exact = _exact_views(load_model(folder, torch.float32).to(bench.device), tokenizer, segments)
    faults = []
    for precision in ("fp16", "bf16", "fp32"):
        model = load_model(folder, DTYPES[precision]).to(bench.device)
        paths = {"packed": None} if can_pack(model, Template.of(tokenizer)) else {}
        for path, states in (paths | {"plain": partial(plain_states, model, False)}).items():
            encoder = SegmentEncoder(model, tokenizer, states=states)
            try:
                figures = _agreement(encoder, segments, exact)
            except InputError as error:  # an overflow in one precision says nothing of the next
                yield precision, path, {"refusal": str(error)}
                faults.append(f"{path} in {precision}")
                continue
            if path == "packed":
                head_width = model.config.hidden_size // model.config.num_attention_heads
                figures["fallback"] = encoder.fallback
                figures["FlashAttention"] = has_flash_attention(model.device, model.dtype, head_width)
                figures["the host waits"] = _waits(encoder, segments)
            yield precision, path, figures
            if not _is_right(figures, precision):
                faults.append(f"{path} in {precision}")
            elif precision == "fp16":
                yield precision, path, "tokens a second", _rates(bench, name, encoder)
    if faults:
        raise CheckFailed(f"These paths are at fault: {', '.join(faults)}.")


@torch.inference_mode()
def _exact_views(model, tokenizer, segments: list) -> torch.Tensor:
    """A segment at a time, with no padding and none of longnote's code."""
    views = []
    for segment in segments:
        ids = torch.tensor([[tokenizer.cls_token_id, *segment, tokenizer.sep_token_id]], device=model.device)
        states = model(input_ids=ids)[0][0].cpu()
        views.append(torch.stack([states.mean(0), states.amax(0), states[0]]))
    return torch.stack(views)


def _agreement(encoder: SegmentEncoder, segments: list, exact: torch.Tensor) -> dict:
    """By way of the cache, so that half the vectors are new and half are looked up."""
    cache = SegmentCache(encoder, 10**7)
    cache(segments[::2])
    views, _ = cache(segments)
    found = views.cpu()
    pooled = pool_notes(views, np.arange(len(segments)), np.array([0]))[0]
    # Of the mean and the max. A decoder's first state is the same for every text.
    error = (found - exact)[:, :2].norm(dim=2).amax(0)
    spread = (exact - exact.mean(0))[:, :2].norm(dim=2).mean(0)
    return {
        "least cosine": float(torch.cosine_similarity(found, exact, dim=2).min()),
        "error over spread": float((error / spread).max()),
        "pooling agrees": bool(np.allclose(pooled, torch.cat([found.mean(0), found.amax(0)]), atol=1e-4)),
    }


def _is_right(figures: dict, precision: str) -> bool:
    return (
        figures["least cosine"] >= _LEAST_COSINES[precision]
        and figures["error over spread"] <= _MOST_ERROR_OVER_SPREAD
        and figures["pooling agrees"]
        and not figures.get("fallback")
        and not figures.get("the host waits")
    )


def _waits(encoder: SegmentEncoder, segments: list) -> bool:
    """Whether launching a batch makes the host wait for the GPU."""
    if encoder.device.type != "cuda":
        return False
    torch.cuda.set_sync_debug_mode("error")
    try:
        encoder.launch(segments)
    except RuntimeError as error:
        if "synchroniz" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def _rates(bench: Bench, name: str, encoder: SegmentEncoder) -> dict[str, float]:
    """Of one process, from token ids to vectors on the host, in its second pass."""
    rates = {}
    for texts, lengths in workloads(bench, name, 256 if bench.is_tiny else 2**18).items():
        segments = random_segments(bench, lengths)
        encoder(segments)
        started = time.perf_counter()
        encoder(segments)
        rates[texts] = round(lengths.sum() / (time.perf_counter() - started))
    return rates
