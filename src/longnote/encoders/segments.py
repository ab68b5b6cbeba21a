"""Cut notes into segments of token ids, keeping each distinct segment once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longnote.encoders.batching import Segment
from longnote.encoders.recipe import Recipe
from longnote.encoders.sentences import split_sentences
from longnote.encoders.tokens import tokenizing
from longnote.schema import Indices


def window_starts(length: int, room: int, stride: int) -> range:
    """Where sliding windows start: every `stride` tokens, until one reaches the end."""
    return range(0, max(length - room, 0) + stride, stride)


@dataclass(frozen=True)
class SegmentedNotes:
    """Notes as sequences of segments, with each distinct segment held once."""

    distinct: list[Segment]
    sequence: Indices  # every note's segments in order, as positions in `distinct`
    counts: dict[str, Indices]  # schema.NOTE_COUNTS, a value a note

    @property
    def starts(self) -> Indices:
        """Where each note begins in `sequence`."""
        return self.counts["segments"].cumsum() - self.counts["segments"]


class Segmenter:
    """Tokenises notes, and cuts them into segments that fit the model, as a `Recipe` says."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.tokenizer = recipe.checkpoint.load_tokenizer()
        self.tokenize = tokenizing(self.tokenizer)

    def __call__(self, texts: Sequence[str]) -> SegmentedNotes:
        recipe = self.recipe
        room = recipe.window - recipe.checkpoint.special_tokens
        units_of_note = [self._units(text) for text in texts]
        units = {
            unit: index for index, unit in enumerate(dict.fromkeys(u for us in units_of_note for u in us))
        }
        tokens = self.tokenize(list(units))

        distinct: dict[Segment, int] = {}
        segments_of_unit = []
        for ids in tokens:
            starts = window_starts(len(ids), room, recipe.stride) if recipe.overflow == "slide" else [0]
            segments_of_unit.append(
                [distinct.setdefault(tuple(ids[i : i + room]), len(distinct)) for i in starts]
            )

        in_order = np.array([units[unit] for note in units_of_note for unit in note])
        first_units = np.cumsum([0, *map(len, units_of_note[:-1])])
        lengths = np.array([len(ids) for ids in tokens])
        windows = np.array([len(segments) for segments in segments_of_unit])
        per_unit = {
            "tokens": lengths,
            "tokens_truncated": np.maximum(lengths - room, 0) * (recipe.overflow == "cut"),
            "sentences": np.ones_like(lengths),
            "sentences_windowed": windows > 1,
            "segments": windows,
        }
        return SegmentedNotes(
            distinct=list(distinct),
            sequence=np.array([segment for unit in in_order for segment in segments_of_unit[unit]]),
            counts={
                name: np.add.reduceat(values[in_order], first_units, dtype=np.int64)
                for name, values in per_unit.items()
            },
        )

    def _units(self, text: str) -> list[str]:
        if self.recipe.unit == "note":
            return [text]
        return split_sentences(text, self.recipe.language) or [""]  # every note gets a vector
