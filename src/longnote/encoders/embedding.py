"""Which vector a note gets: an exact model, how notes are cut for it, and how its states are pooled."""

import logging
from dataclasses import dataclass
from typing import Self

from longnote.encoders.catalog import ENCODERS
from longnote.encoders.earlier import EarlierVectors
from longnote.encoders.inputs.passages import PASSAGE_TOKENS
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.pooling import REDUCTIONS, note_statistics, segment_views
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import VectorSettings
from longnote.errors import InputError
from longnote.io.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Embedding:
    """What `embed` and `Encoder` both compute. Making one needs no torch if the store knows the model."""

    settings: VectorSettings
    recipe: Recipe

    @classmethod
    def of(
        cls,
        settings: VectorSettings,
        store: Store | None = None,
        checkpoint: Checkpoint | None = None,
        earlier: EarlierVectors | None = None,
    ) -> Self:
        """Settle the model and the encoder. Give the `checkpoint` if the model is resolved already.

        Unless an encoder is given, it is the `earlier` one, or else a named model's own recipe.
        """
        if earlier is not None:
            settings = earlier.fill_in(settings)
        kept = settings if earlier is None else settings.with_encoder(earlier.encoder)
        default = ENCODERS[kept.encoder].default_model(settings.language)
        checkpoint = checkpoint or Checkpoint.resolve(settings.model_for(kept.encoder, default), store)
        if checkpoint.is_static:
            settings = settings.for_static_model().with_encoder("native")
        elif checkpoint.is_adapted and (earlier is None or earlier.model != checkpoint.name):
            settings = settings.with_encoder("native")  # its token states are poor without its last layer
        elif earlier is not None:
            settings = kept
        elif settings.model is not None and checkpoint.has_own_recipe:
            settings = settings.with_encoder("native")
        return cls(settings, Recipe.of(ENCODERS[settings.encoder], checkpoint, settings))

    @property
    def statistics(self) -> list[str]:
        """The names of the stored statistics that, side by side, are a note's vector."""
        return note_statistics(ENCODERS[self.settings.encoder].readout, self.settings.pooling)

    @property
    def views(self) -> list[str]:
        """The names of the stored views that, side by side, are a segment's vector."""
        return segment_views(ENCODERS[self.settings.encoder].readout, self.settings.pooling)

    def passage_recipe(self, tokens: int | None = None) -> Recipe:
        """How the same model encodes passages of at most this many tokens."""
        window = tokens or min(PASSAGE_TOKENS, self.recipe.window)
        limit = self.recipe.checkpoint.token_limit
        if limit is not None and window > limit:
            raise InputError(f"The model takes {limit} tokens at most. Lower --passage-tokens.")
        settings = self.settings.model_copy(update={"window": window, "stride": None})
        return Recipe.of(ENCODERS[settings.encoder], self.recipe.checkpoint, settings).in_passages()

    @property
    def note_width(self) -> int:
        return len(self.statistics) * self.recipe.width

    @property
    def patient_width(self) -> int:
        return self.note_width * len(REDUCTIONS[self.settings.pooling])


def mention_own_recipe(encoder: str, recipe: Recipe) -> None:
    """Say so if one of the paper's encoders is given a model that is published with a recipe of its own."""
    if recipe.native is None and recipe.checkpoint.has_own_recipe:
        log.info(
            f"{recipe.checkpoint.name} has a recipe of its own, which the encoder {encoder} does not follow. "
            "For its published vectors, use the encoder native.",
        )
