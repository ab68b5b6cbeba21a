"""The matcher: an encoder, and a model that says how well a note fits a chart."""

import logging
from dataclasses import dataclass
from typing import Any, Self

from longnote.encoders.catalog import EncoderDesign
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.matcher.model import FiledNotes, MatcherModel, ShardMap, in_process
from longnote.matcher.saving import load_matcher
from longnote.matcher.scoring import NoteScores, score_notes
from longnote.matcher.settings import (
    ENGLISH_MODEL,
    MULTILINGUAL_MODEL,
    MatcherOptions,
    MatcherSettings,
    Search,
)
from longnote.schema import Indices

log = logging.getLogger(__name__)

# Whole notes match far better than the mean of their sentences.
_ENCODER = EncoderDesign("note", "slide", "tokens")
_CUTTING = ("unit", "overflow", "window", "stride", "language")


@dataclass(frozen=True)
class Matcher:
    recipe: Recipe
    model: MatcherModel | None  # None until it is fitted

    @classmethod
    def from_settings(cls, settings: MatcherOptions) -> Self:
        """The saved matcher that --fitted names, or else one that is still to be fitted."""
        if settings.fitted is None:
            default = ENGLISH_MODEL if settings.language == "en" else MULTILINGUAL_MODEL
            return cls(Recipe.of(_ENCODER, Checkpoint.resolve(settings.model or default), settings), None)
        matcher, saved = load_matcher(folder := Location.parse(settings.fitted))
        checkpoint = Checkpoint.resolve(settings.model or saved["model"])
        if checkpoint.digest != saved["model_digest"]:
            raise InputError(
                f"The matcher in {folder} was fitted on {saved['model']}, and {checkpoint.name} now holds "
                "other weights. Give that model as --model, or fit a new matcher by leaving out --fitted."
            )
        for name in sorted(settings.model_fields_set & set(_CUTTING)):
            if getattr(settings, name) not in (None, saved[name]):
                raise InputError(
                    f"The matcher in {folder} was fitted with --{name} {saved[name]}. Leave out --{name}."
                )
        as_fitted = settings.model_copy(update={name: saved[name] for name in _CUTTING})
        return cls(Recipe.of(_ENCODER, checkpoint, as_fitted), matcher)

    def compare(
        self, filing: FiledNotes, notes: Indices, search: Search = "auto", shard_map: ShardMap = in_process
    ) -> tuple[MatcherModel, NoteScores]:
        """Score these notes against their own charts and candidate charts, first fitting a model if there is none."""
        settings = MatcherSettings(search=search)
        if (model := self.model) is None:
            log.info("Fitting the matcher.")
            model, extractor, known = MatcherModel.fit(filing, settings, shard_map)
        else:
            extractor, known = model.counting(filing.notes).extractor(filing, settings), None
        log.info(f"Comparing {len(notes):,} notes with their charts and the likeliest others.")
        return model, score_notes(extractor, model.fusions, notes, shard_map, known)

    def describe(self) -> dict[str, Any]:
        """What is saved with a matcher."""
        checkpoint = self.recipe.checkpoint
        model = {
            "model": checkpoint.name,
            "model_revision": checkpoint.revision,
            "model_digest": checkpoint.digest,
        }
        return model | {name: getattr(self.recipe, name) for name in _CUTTING}
