"""Which vector a note gets: an exact model, how notes are cut for it, and how its states are pooled."""

import logging
from dataclasses import dataclass
from typing import Self

from longnote.encoders.catalog import ENCODERS
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.pooling import REDUCTIONS, note_statistics
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import VectorSettings
from longnote.io.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Embedding:
    """What `embed` and `Encoder` both compute. Making one needs no torch if the store knows the model."""

    settings: VectorSettings
    recipe: Recipe

    @classmethod
    def of(
        cls, settings: VectorSettings, store: Store | None = None, checkpoint: Checkpoint | None = None
    ) -> Self:
        """Settle the model and the encoder. Give the `checkpoint` if the model is resolved already."""
        default = ENCODERS[settings.encoder].default_model
        checkpoint = checkpoint or Checkpoint.resolve(settings.model_for(settings.encoder, default), store)
        if checkpoint.is_static:
            settings = settings.with_encoder("native").for_static_model()
        return cls(settings, Recipe.of(ENCODERS[settings.encoder], checkpoint, settings))

    @property
    def statistics(self) -> list[str]:
        """The names of the stored statistics that, side by side, are a note's vector."""
        return note_statistics(ENCODERS[self.settings.encoder].readout, self.settings.pooling)

    @property
    def note_width(self) -> int:
        return len(self.statistics) * self.recipe.width

    @property
    def patient_width(self) -> int:
        return self.note_width * len(REDUCTIONS[self.settings.pooling])


def mention_own_recipe(encoder: str, recipe: Recipe, level: int = logging.INFO) -> None:
    """Say so if one of the paper's encoders is given a model that is published with a recipe of its own."""
    if recipe.native is None and recipe.checkpoint.has_own_recipe:
        log.log(
            level,
            f"{recipe.checkpoint.name} has a recipe of its own, which the encoder {encoder} does not follow. "
            "For its published vectors, use the encoder native.",
        )
