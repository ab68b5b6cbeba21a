"""Turn segments into model inputs, in length-sorted batches under a token budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, Self

import numpy as np

from longnote.schema import Indices

# Token ids, without special tokens.
Segment = tuple[int, ...]


@dataclass(frozen=True)
class Batch:
    """Segments with their special tokens, padded on the right."""

    ids: Indices  # (segments, longest)
    types: Indices | None  # (segments, longest)
    mask: np.ndarray[tuple[int, ...], np.dtype[np.bool_]]  # (segments, longest)
    lengths: Indices  # (segments,)
    cls_positions: Indices  # (segments,)

    @property
    def stretches(self) -> list[tuple[int, int]]:
        """The number and the length of each run of equally long segments."""
        return [(len(list(stretch)), length) for length, stretch in groupby(self.lengths.tolist())]


@dataclass(frozen=True)
class Template:
    """The special tokens that a tokenizer puts around text: before it for BERT, after it for XLNet."""

    before: Segment
    after: Segment
    types_after: Segment | None  # only XLNet gives its last token a type of its own
    cls_offset: int  # from the start, or from the end if negative
    pad_id: int

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        """Learn a tokenizer's special tokens by tokenising a probe."""
        probe = tokenizer("a", return_special_tokens_mask=True)
        ids, special = probe["input_ids"], probe["special_tokens_mask"]
        start, stop = special.index(0), len(ids) - special[::-1].index(0)
        before, after = tuple(ids[:start]), tuple(ids[stop:])
        types_after = tuple(probe.get("token_type_ids", [])[stop:])
        cls_id = tokenizer.cls_token_id
        return cls(
            before,
            after,
            types_after if any(types_after) else None,
            cls_offset=after.index(cls_id) - len(after) if cls_id in after and cls_id not in before else 0,
            pad_id=tokenizer.pad_token_id or 0,
        )

    def lengths(self, segments: Sequence[Segment]) -> Indices:
        """The length of each segment once it has its special tokens."""
        return np.fromiter(map(len, segments), np.int64) + len(self.before) + len(self.after)

    def batch(self, segments: Sequence[Segment]) -> Batch:
        """Add the special tokens to these segments, and pad them into one batch."""
        lengths = self.lengths(segments)
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self.pad_id)
        tokens = chain.from_iterable(self.before + segment + self.after for segment in segments)
        ids[mask] = np.fromiter(tokens, np.int64)
        types = None
        if self.types_after is not None:
            types = np.zeros_like(ids)
            np.put_along_axis(
                types, lengths[:, None] + np.arange(-len(self.after), 0), self.types_after, axis=1
            )
        return Batch(ids, types, mask, lengths, self.cls_offset % lengths)


def batch_size(longest_first: Indices, budget: int) -> int:
    """How many of these segments go into the next batch: as many as fit when padded, and at least one."""
    return min(len(longest_first), max(1, budget // int(longest_first[0])))


def in_batches(segments: Sequence[Segment], template: Template, budget: int) -> Iterator[list[Segment]]:
    """Group segments into batches of at most `budget` tokens with padding, longest first."""
    ordered = sorted(segments, key=len, reverse=True)
    lengths, done = template.lengths(ordered), 0
    while done < len(ordered):
        size = batch_size(lengths[done:], budget)
        yield ordered[done : done + size]
        done += size
