"""Which encoder, and which saved matcher if any, a command uses."""

from dataclasses import dataclass
from typing import Any, Self

from longnote.encoders.catalog import Encoder
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.errors import InputError
from longnote.models.matcher.matcher import Matcher
from longnote.models.matcher.saving import load_matcher
from longnote.pipeline.settings import AuditSettings, SimilarSettings
from longnote.storage import Location
from longnote.tasks.audit.settings import ENGLISH_MODEL, MULTILINGUAL_MODEL

# Whole notes match far better than the mean of their sentences.
_ENCODER = Encoder("note", "slide", "tokens")
_CUTTING = ("unit", "overflow", "window", "stride", "language")


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    matcher: Matcher | None

    @classmethod
    def of(cls, settings: AuditSettings | SimilarSettings) -> Self:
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

    def describe(self) -> dict[str, Any]:
        """What is saved with a matcher."""
        checkpoint = self.recipe.checkpoint
        model = {
            "model": checkpoint.name,
            "model_revision": checkpoint.revision,
            "model_digest": checkpoint.digest,
        }
        return model | {name: getattr(self.recipe, name) for name in _CUTTING}
