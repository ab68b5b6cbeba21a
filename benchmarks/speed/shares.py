"""The encoder's share of a core's best matrix product, in each precision."""

import time
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.speed.bench import Bench
from benchmarks.speed.workload import Workload
from longnote.encoders.catalog import BERT, MINILM
from longnote.encoders.fidelity import calibrate, has_native_bf16
from longnote.encoders.inference.forward import DTYPES
from longnote.encoders.inference.packed import Linear
from longnote.encoders.inference.products import integer_product
from longnote.encoders.inference.tensors import keep_freed_memory
from longnote.encoders.inputs.batching import in_batches
from longnote.encoders.notes import NoteEncoder
from longnote.engine.encoding.shards import tokens_per_shard

_ROWS, _INPUTS, _OUTPUTS = 1024, 3072, 768


def shares(bench: Bench) -> dict:
    """On one thread, in its CPU time, for the segments of one shard of the job."""
    torch.set_num_threads(1)
    keep_freed_memory()  # as the job's workers do
    precisions = ["fp32", "bf16", "int8"] if has_native_bf16() else ["fp32", "int8"]
    return {
        model: {precision: _share(bench, Workload.of(model), precision) for precision in precisions}
        for model in (BERT, MINILM)
    }


@torch.inference_mode()
def _share(bench: Bench, workload: Workload, precision: str) -> dict:
    recipe = workload.recipe
    model = recipe.checkpoint.load_model(DTYPES.get(precision, torch.float32))
    per_token = 2 * sum(weight.numel() for weight in model.encoder.parameters() if weight.ndim == 2)
    calibration = calibrate(recipe, [], 0.99) if precision == "int8" else None
    notes = NoteEncoder(recipe, precision=precision, calibration=calibration, model=model)
    size = tokens_per_shard(recipe.checkpoint.flops_per_token, "cpu", 1, precision)
    segments = notes.segmenter(workload.notes(bench, size)["text"].tolist()).distinct
    encoder, product = notes.encoder, min(_products(precision), key=_least_seconds)
    encoder(segments[:8])
    seconds = products = 0
    for batch in in_batches(segments, encoder.template, encoder.token_budget):
        taken = _seconds(partial(encoder, batch))
        seconds += taken
        products += taken / _least_seconds(product)  # that the core could have made meanwhile
    tokens, possible = (
        int(encoder.template.lengths(segments).sum()),
        products * 2 * _ROWS * _INPUTS * _OUTPUTS,
    )
    return {
        "tokens a second": round(tokens / seconds),
        "limit, G operations a second": round(possible / seconds / 1e9),
        "share of the limit": round(tokens * per_token / possible, 3),
    }


def _products(precision: str) -> list[Callable]:
    """The ways that torch has to make one large product."""
    left, right = torch.randn(_ROWS, _INPUTS), torch.randn(_OUTPUTS, _INPUTS)
    if precision == "int8":
        left, right, ones = (left * 20).char(), (right * 20).char(), torch.ones(_OUTPUTS)
        return [
            partial(integer_product(right, ones, ones), left.byte()),
            partial(torch._int_mm, left, right.T.contiguous()),
        ]
    left, right = left.to(DTYPES[precision]), right.to(DTYPES[precision])
    return [
        partial(Linear("", right, right[:, 0].clone(), gelu=False), left, left.new_empty(_ROWS * _OUTPUTS)),
        partial(torch.mm, left, right.T.contiguous(), out=left.new_empty(_ROWS, _OUTPUTS)),
    ]


def _seconds(work: Callable) -> float:
    started = time.thread_time()
    work()
    return time.thread_time() - started


def _least_seconds(work: Callable) -> float:
    return min(_seconds(work) for _ in range(3))
