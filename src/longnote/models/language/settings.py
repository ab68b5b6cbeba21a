"""The settings of pretraining. They import nothing heavy."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from longnote.models.settings import PieceSettings
from longnote.settings import Settings

XLNET = "xlnet/xlnet-base-cased"


class ScratchSettings(Settings):
    from_scratch: Literal["xlnet", "bert"] | None = None
    """Start from random weights of this family, with a tokenizer trained on the notes."""
    layers: PositiveInt = 4
    """The layers of a model from scratch."""
    width: PositiveInt = 256
    """The width of a model from scratch."""
    heads: PositiveInt = 4
    """The attention heads of a model from scratch."""
    vocabulary: int = Field(8000, ge=100)
    """The most tokens in a tokenizer trained on the notes."""

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError("--width must be even, and a multiple of --heads")
        return self


class PretrainingSettings(PieceSettings):
    steps: NonNegativeInt = 200_000
    """Optimiser steps. With 0, the starting model is measured and saved."""
    batch_size: PositiveInt = 16
    """Sequences in a step, over all workers together."""
    length: int = Field(512, ge=8)
    """Tokens in a sequence, special tokens included; the model's limit if that is lower."""
    learning_rate: PositiveFloat = 1e-4
    """AdamW's highest learning rate. It falls linearly to 0."""
    warmup_steps: NonNegativeInt = 0
    """Steps over which the learning rate first rises."""
    checkpoint_steps: PositiveInt = 1000
    """Steps between checkpoints, at each of which held-out perplexity is logged."""
    seed: NonNegativeInt = 0
    """Decides the order of the sequences, their targets, and any new weights."""
