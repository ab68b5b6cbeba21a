"""Join a patient's notes into the one text that a model reads, and cut that into snippets."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from longnote.encoders.catalog import EncoderPreset
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings

_BRACKETS_AND_DIGITS = re.compile(r"\[[^\[\]]*\]|\d")


def join_notes(notes: Iterable[str], clean: bool) -> str:
    """Join notes into one text.

    `clean` is the Clinical XLNet authors' cleaning: lower case, with no bracketed spans and no digits.
    """
    return "\n\n".join(_BRACKETS_AND_DIGITS.sub("", note.lower()) if clean else note for note in notes)


def pieces_of(texts: Iterable[str], size: int = 256) -> Iterator[list[str]]:
    """The texts in lists of this size, so that only one list is in memory."""
    rest = iter(texts)
    return iter(lambda: list(islice(rest, size)), [])


def snippet_recipe(checkpoint: Checkpoint, tokens: int) -> Recipe:
    """A recipe that cuts snippets: windows end to end, of this many tokens or the model's limit."""
    encoder = EncoderPreset("note", "slide", "cls", min(tokens, checkpoint.token_limit or tokens))
    recipe = Recipe.of(encoder, checkpoint, EncodingSettings.load())
    return replace(recipe, stride=recipe.window - checkpoint.special_tokens)
