"""The settings of pretraining. They import nothing heavy."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from longnote.corpus.settings import CorpusSettings, HoldoutSettings
from longnote.engine.settings import ClusterSettings
from longnote.settings import InputPath, Settings
from longnote.training.settings import CleaningSettings, PieceSettings


class ScratchSettings(Settings):
    panel = "A model from scratch"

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
    panel = "Training"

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


class PretrainSettings(
    PretrainingSettings, ScratchSettings, HoldoutSettings, CleaningSettings, ClusterSettings, CorpusSettings
):
    """Pretrain a language model on notes."""

    panel = "Training"

    common = ("model", "from_scratch", "steps", "device")

    model: InputPath | None = None
    """An XLNet or a masked language model to start from, by id or folder. By default, xlnet/xlnet-base-cased."""
    train_workers: PositiveInt | None = None
    """Workers that train. By default every GPU that the cluster has or can start, or one worker on CPUs."""

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.model and self.from_scratch:
            raise ValueError("Give --model or --from-scratch, not both")
        sizes = self.model_dump(include=set(ScratchSettings.model_fields), exclude_defaults=True)
        if sizes and not self.from_scratch:
            raise ValueError("--layers, --width, --heads and --vocabulary need --from-scratch")
        return self
