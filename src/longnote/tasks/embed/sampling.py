"""Count and time a sample of a plan's shards, and scale that up to the whole plan."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from longnote.corpus.parts import Corpus
from longnote.encoders.inference.cache import cache_capacity
from longnote.encoders.inference.forward import SegmentEncoder
from longnote.encoders.inputs.batching import Segment, in_batches
from longnote.encoders.notes import EncodedNotes
from longnote.encoders.segments import Segmenter
from longnote.engine.encoding.job import shards_of
from longnote.engine.encoding.plan import Plan
from longnote.engine.hardware import Workers
from longnote.io.storage import Location
from longnote.io.store import VectorSet

SAMPLE_BYTES = 20_000_000

_COUNTED = ("tokens", "tokens_truncated", "segments")
_SECONDS_OF_MODEL = 6
_SHARDS_FOR_THE_MODEL, _SHARDS_TO_WRITE = 16, 4


@dataclass(frozen=True)
class Sample:
    """A plan's token counts and timings, as estimated from some of its shards."""

    counts: Counter[str]  # for the whole plan
    seconds_to_read: float  # and tokenise: for the whole plan, on one core
    seconds_to_write: float  # and pool, likewise
    segments: list[list[Segment]]  # what the model would get of some shards

    @classmethod
    def take(
        cls,
        corpus: Corpus,
        plan: Plan,
        segmenter: Segmenter,
        workers: Workers,
        scratch: Location,
        cache_bytes: int,
    ) -> Self:
        """Tokenise some shards. A segment counts once a worker, for as many segments as a cache would hold."""
        checkpoint, shards = segmenter.recipe.checkpoint, shards_of(plan, segmenter.recipe, workers)
        random.Random(0).shuffle(shards)
        shape = len(segmenter.recipe.views), segmenter.recipe.width
        counts: Counter[str] = Counter()
        seen: list[set[int]] = [set() for _ in range(workers.expected)]
        segments: list[list[Segment]] = []
        sampled, reading, writing, written = 0, 0.0, 0.0, 0
        for number, shard in enumerate(shards):
            started = time.process_time()
            notes = segmenter(corpus.texts(shard.bucket, plan.positions(shard))["text"].to_pylist())
            reading += time.process_time() - started
            known = seen[number % len(seen)]
            new = [segment for segment in notes.distinct if hash(segment) not in known]
            known.update(map(hash, new[: cache_capacity(shape, cache_bytes) - len(known)]))
            lengths = np.array([len(segment) for segment in notes.distinct]) + checkpoint.special_tokens
            counts.update({name: int(notes.counts[name].sum()) for name in _COUNTED})
            counts["in_segments"] += int(lengths[notes.sequence].sum())
            counts["distinct"] += sum(map(len, new)) + len(new) * checkpoint.special_tokens
            if new and len(segments) < _SHARDS_FOR_THE_MODEL:
                segments.append(new)
            if number < _SHARDS_TO_WRITE:
                views = torch.ones(len(notes.distinct), *shape)
                started = time.perf_counter()
                VectorSet(scratch).put(EncodedNotes(notes, views, 0, segmenter.recipe.views).statistics())
                writing, written = writing + time.perf_counter() - started, written + shard.stop - shard.start
            if (sampled := sampled + shard.text_bytes) >= SAMPLE_BYTES:
                break
        scale = plan.bytes_left / max(sampled, 1)
        return cls(
            Counter({name: round(count * scale) for name, count in counts.items()}),
            reading * scale,
            writing * plan.texts_left / max(written, 1),
            segments,
        )

    def seconds_in(self, encoder: SegmentEncoder) -> float:
        """Time the model on the sample, and estimate the seconds that one worker needs for the whole plan."""
        tokens, seconds = 0, 0.0
        encoder(next(self._batches(encoder)))  # reads the weights in
        for batch in self._batches(encoder):
            started = time.perf_counter()
            encoder(batch)
            tokens += int(encoder.template.lengths(batch).sum())
            if (seconds := seconds + time.perf_counter() - started) >= _SECONDS_OF_MODEL:
                break
        return self.counts["distinct"] * seconds / tokens

    def _batches(self, encoder: SegmentEncoder) -> Iterator[list[Segment]]:
        """The batches of a real run, in random order, since long segments cost more a token than short ones."""
        for segments in self.segments:
            batches = list(in_batches(segments, encoder.template, encoder.token_budget))
            yield from random.Random(0).sample(batches, len(batches))
