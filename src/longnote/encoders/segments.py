"""Cut notes into segments of token ids, keeping each distinct segment once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longnote.encoders.inputs.batching import Segment
from longnote.encoders.inputs.passages import Span, passage_spans
from longnote.encoders.inputs.sentences import split_sentences
from longnote.encoders.inputs.tokens import tokenizing
from longnote.encoders.recipe import Recipe
from longnote.errors import InputError
from longnote.schema import Indices

_LONGEST_WORD = 40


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
        self._has_tokens_beyond_the_model = len(self.tokenizer) > recipe.checkpoint.vocabulary
        self.prompt = recipe.native.prompt if recipe.native else ""
        self.prompt_ids = self._tokens([self.prompt.rstrip()])[0] if self.prompt else []
        self.room = recipe.window - recipe.checkpoint.special_tokens - len(self.prompt_ids)
        if self.room < 1:
            raise InputError(f"A window of {recipe.window} holds only the prompt. Raise --window.")

    def __call__(self, texts: Sequence[str]) -> SegmentedNotes:
        recipe, room, skipped = self.recipe, self.room, len(self.prompt_ids)
        units_of_note = [self._units(text) for text in texts]
        units = {
            unit: index for index, unit in enumerate(dict.fromkeys(u for us in units_of_note for u in us))
        }
        # Together, as the model's makers do: a prompt's last blank may be part of the text's first token.
        tokens = self._tokens([self.prompt + unit for unit in units])

        distinct: dict[Segment, int] = {}
        segments_of_unit = []
        for ids in tokens:
            windows = [ids[: skipped + room]]
            if len(ids) > skipped + room and recipe.overflow == "slide":
                starts = window_starts(len(ids) - skipped, room, min(recipe.stride, room))[1:]
                windows += [self.prompt_ids + ids[skipped + i : skipped + i + room] for i in starts]
            segments_of_unit.append([distinct.setdefault(tuple(window), len(distinct)) for window in windows])

        in_order = np.array([units[unit] for note in units_of_note for unit in note])
        first_units = np.cumsum([0, *map(len, units_of_note[:-1])])
        lengths = np.array([max(len(ids) - skipped, 0) for ids in tokens])
        window_counts = np.array([len(segments) for segments in segments_of_unit])
        per_unit = {
            "tokens": lengths,
            "tokens_truncated": np.maximum(lengths - room, 0) * (recipe.overflow == "cut"),
            "sentences": np.ones_like(lengths),
            "sentences_windowed": window_counts > 1,
            "segments": window_counts,
        }
        return SegmentedNotes(
            distinct=list(distinct),
            sequence=np.array([segment for unit in in_order for segment in segments_of_unit[unit]]),
            counts={
                name: np.add.reduceat(values[in_order], first_units, dtype=np.int64)
                for name, values in per_unit.items()
            },
        )

    def spans(self, text: str) -> list[Span]:
        """Where each of a note's passages, or each window over the whole note, starts and ends in characters."""
        return self._passages(text) if self.recipe.unit == "passage" else self._windows(text)

    def _passages(self, text: str) -> list[Span]:
        if self._most_tokens([text]) <= self.room:
            return [(0, len(text))]
        starts = self._token_places(text)[:, 0]
        room = self.room
        while True:
            spans = passage_spans(text, starts, room, self.recipe.language)
            # A passage may have more tokens on its own than it had within the note.
            excess = self._most_tokens([text[start:end] for start, end in spans]) - self.room
            if excess <= 0 or room == 1:
                return spans
            room = max(room - excess, 1)

    def _most_tokens(self, texts: list[str]) -> int:
        return max(map(len, self._tokens([self.prompt + text for text in texts]))) - len(self.prompt_ids)

    def _token_places(self, text: str) -> Indices:
        """Where each token starts and ends, (tokens, 2)."""
        native = self.recipe.native
        prompted = (self.prompt + text).lower() if native and native.is_lower_case else self.prompt + text
        found = self.tokenizer(prompted, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        places = np.reshape(found["offset_mapping"], (-1, 2))[len(self.prompt_ids) :]
        return np.clip(places - len(self.prompt), 0, len(text))

    def _windows(self, text: str) -> list[Span]:
        """They are widened to whole words."""
        places = self._token_places(text)
        spans = []
        for first in window_starts(len(places), self.room, min(self.recipe.stride, self.room)):
            start = int(places[first, 0]) if first else 0
            end = int(places[first + self.room - 1, 1]) if first + self.room < len(places) else len(text)
            spans.append(
                (
                    start - _rest_of_word(text[max(start - _LONGEST_WORD, 0) : start][::-1]),
                    end + _rest_of_word(text[end : end + _LONGEST_WORD]),
                )
            )
        return spans

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        checkpoint, native = self.recipe.checkpoint, self.recipe.native
        tokens = self.tokenize([text.lower() for text in texts] if native and native.is_lower_case else texts)
        unknown = self.tokenizer.unk_token_id or 0
        if self._has_tokens_beyond_the_model:
            tokens = [
                [token if token < checkpoint.vocabulary else unknown for token in ids] for ids in tokens
            ]
        # A network needs one token at least.
        return (
            tokens
            if checkpoint.special_tokens or checkpoint.is_static
            else [ids or [unknown] for ids in tokens]
        )

    def _units(self, text: str) -> list[str]:
        if self.recipe.unit == "note":
            return [text]
        if self.recipe.unit == "passage":
            return [text[start:end] for start, end in self._passages(text)]
        return split_sentences(text, self.recipe.language) or [""]  # every note gets a vector


def _rest_of_word(text: str) -> int:
    """How many characters come before the first blank."""
    return next((place for place, character in enumerate(text) if character.isspace()), len(text))
