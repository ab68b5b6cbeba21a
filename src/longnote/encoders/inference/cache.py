"""Keep the vectors of recent segments, so that boilerplate is encoded once a worker and not once a shard."""

import hashlib
from array import array
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from longnote.encoders.inference.forward import SegmentEncoder, check_finite
from longnote.encoders.inference.tensors import to_device
from longnote.encoders.inputs.batching import Segment
from longnote.schema import Indices

_BYTES_OF_A_KEY = 200  # with its places in the tables
_MOST_SEGMENTS = 2**17  # more would cost a narrow model more to search than to encode

# A segment that was met again outlasts this many shards of segments that were not.
_SHARDS_OF_GRACE = 256


def cache_capacity(shape: tuple[int, int], most_bytes: int) -> int:
    """How many segments with views of this shape a cache of this size holds."""
    return min(most_bytes // (4 * shape[0] * shape[1] + _BYTES_OF_A_KEY), _MOST_SEGMENTS)


class SegmentCache:
    """A `SegmentEncoder` behind a cache of bounded size, which lies on the encoder's device."""

    def __init__(self, encoder: SegmentEncoder, most_bytes: int) -> None:
        size = cache_capacity(encoder.shape, most_bytes)
        self.encoder = encoder
        self.views = torch.empty(size, *encoder.shape, device=encoder.device)
        self.slots: dict[bytes, int] = {}
        self.keys = [b""] * size
        self.kept_until = np.zeros(size, np.int64)  # the lowest goes first
        self.calls = 0

    @torch.inference_mode()
    def __call__(self, segments: Sequence[Segment]) -> tuple[Tensor, int]:
        """The views of distinct segments, (segments, 3, width), and how many tokens had to be encoded."""
        if not self.keys:
            check_finite(views := self.encoder.launch(segments))
            return views, int(self.encoder.template.lengths(segments).sum())
        self.calls += 1
        keys = [hashlib.sha256(array("I", segment)).digest() for segment in segments]
        slots = np.array([self.slots.get(key, -1) for key in keys], np.int64)
        known, new = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        missing = [segments[i] for i in new.tolist()]
        encoded = self.encoder.launch(missing)
        check_finite(encoded)  # before it is kept, and the only wait for a GPU
        views = encoded.new_empty(len(segments), *encoded.shape[1:])
        views[self._on_device(new)] = encoded
        views[self._on_device(known)] = self.views[self._on_device(slots[known])]
        self.kept_until[slots[known]] = self.calls + _SHARDS_OF_GRACE
        self._keep([keys[i] for i in new.tolist()], encoded)
        return views, int(self.encoder.template.lengths(missing).sum())

    def _keep(self, keys: list[bytes], views: Tensor) -> None:
        # A fifth of the table is always open to newcomers, or old templates would shut out new ones.
        room = max(int((self.kept_until < self.calls).sum()), len(self.keys) // 5)
        if not (count := min(len(keys), room)):
            return
        slots = np.argpartition(self.kept_until, count - 1)[:count]
        self.views[self._on_device(slots)] = views[:count]
        self.kept_until[slots] = self.calls
        for slot, key in zip(slots.tolist(), keys, strict=False):
            self.slots.pop(self.keys[slot], None)
            self.slots[key], self.keys[slot] = slot, key

    def _on_device(self, rows: Indices) -> Tensor:
        return to_device(rows, self.views.device)
