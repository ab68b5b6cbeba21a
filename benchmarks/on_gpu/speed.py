"""Time several workers on one card, and sentence-transformers, both in fp16 and from text to vectors on the host."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

from longnote.encoders.gpu import list_cards, workers_a_card_holds
from longnote.encoders.inference.cache import SegmentCache
from longnote.encoders.inference.forward import SegmentEncoder, pool_notes
from longnote.encoders.inputs.tokens import tokenizing
from longnote.encoders.models.loading import load_model
from longnote.encoders.models.quiet import quiet_transformers
from on_gpu.machine import prepare
from on_gpu.models import config_of, folder_of, random_texts, tokenizer_of, window_of, workloads
from on_gpu.sections import Bench, CheckFailed, Skipped

_CACHE_MB = 512
_SEGMENTS_A_NOTE = 8
_PEER_BATCH_SIZES = (32, 128, 512)
_worker = SimpleNamespace()  # what a worker's process holds


def workers(bench: Bench, name: str) -> Iterator[tuple]:
    """This process leaves CUDA alone, so that it can fork."""
    most = 2 if bench.is_tiny else _most_workers(bench, name)
    context = multiprocessing.get_context("fork")
    texts = _texts(bench, name)
    with ProcessPoolExecutor(most, context, _begin, (context.Barrier(most), texts)) as pool:
        _on_each(pool, most, _load, bench, name, most)
        for count in sorted({1, min(2, most), min(4, most), most}, reverse=True):
            for kind in texts:
                spans = _on_each(pool, count, _encode, bench, kind)
                yield "tokens a second", kind, f"{count} workers", _rate(spans)


def peer(bench: Bench, name: str) -> Iterator[tuple]:
    """In one process, with all the CPUs and torch's own choice of attention."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise Skipped(f"sentence-transformers cannot be imported: {error}") from None
    with quiet_transformers():
        model = SentenceTransformer(str(folder_of(bench, name)), device=bench.device).half()
    model.max_seq_length = window_of(bench, name)
    for kind, (texts, tokens) in _texts(bench, name).items():
        for size in _PEER_BATCH_SIZES:
            encode = partial(model.encode, texts, batch_size=size, show_progress_bar=False)
            encode()  # it meets every shape once before it is timed
            yield "tokens a second", kind, f"batch {size}", _rate([_repeat(bench, encode, tokens)])


def _texts(bench: Bench, name: str) -> dict[str, tuple[list[str], int]]:
    """Each kind of text, with the number of its tokens."""
    kinds = workloads(bench, name, 256 if bench.is_tiny else 2**19)
    return {kind: (random_texts(bench, lengths), int(lengths.sum())) for kind, lengths in kinds.items()}


def _most_workers(bench: Bench, name: str) -> int:
    """As many as a run would put on this card."""
    config = config_of(bench, name)
    model = SimpleNamespace(
        flops_per_token=24 * config.num_hidden_layers * config.hidden_size**2,
        vocabulary=config.vocab_size,
        width=config.hidden_size,
    )
    return min(workers_a_card_holds(list_cards(), model, "fp16", _CACHE_MB), len(os.sched_getaffinity(0)))


def _on_each(pool: ProcessPoolExecutor, count: int, work: Callable, *arguments) -> list:
    return [task.result() for task in [pool.submit(work, *arguments) for _ in range(count)]]


def _begin(barrier, texts: dict) -> None:
    _worker.barrier = barrier
    _worker.texts = texts


def _load(bench: Bench, name: str, sharing: int) -> None:
    _worker.barrier.wait()  # so that no process takes two of these tasks
    torch.set_num_threads(1)
    prepare(bench, sharing)
    model = load_model(folder_of(bench, name), torch.float16).to(bench.device)
    _worker.encoder = SegmentEncoder(model, tokenizer_of(bench))
    _worker.tokenize = tokenizing(tokenizer_of(bench))
    if _worker.encoder.fallback:
        raise CheckFailed(_worker.encoder.fallback)
    for texts, _ in _worker.texts.values():
        _encode_shard(texts)


def _encode(bench: Bench, kind: str) -> tuple[float, float, int]:
    texts, tokens = _worker.texts[kind]
    return _repeat(bench, partial(_encode_shard, texts), tokens)


def _encode_shard(texts: list[str]) -> np.ndarray:
    """What a worker does between cutting sentences and writing vectors. The cache is new, so nothing is spared."""
    segments = [tuple(ids) for ids in _worker.tokenize(texts)]
    views, _ = SegmentCache(_worker.encoder, _CACHE_MB * 10**6)(segments)
    return pool_notes(views, np.arange(len(segments)), np.arange(0, len(segments), _SEGMENTS_A_NOTE))


def _repeat(bench: Bench, work: Callable[[], object], tokens: int) -> tuple[float, float, int]:
    """The start, the end and the tokens of a few seconds of this work."""
    started = time.monotonic()
    done = 0
    while not done or time.monotonic() - started < (0.02 if bench.is_tiny else 2.5):
        work()
        done += tokens
    return started, time.monotonic(), done


def _rate(spans: list[tuple[float, float, int]]) -> int:
    starts, ends, tokens = zip(*spans, strict=True)
    return round(sum(tokens) / (max(ends) - min(starts)))
