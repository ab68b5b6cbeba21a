"""The settings of `adapt`. They import nothing heavy."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from longnote.corpus.settings import CorpusSettings, HoldoutSettings
from longnote.engine.settings import ClusterSettings
from longnote.settings import InputPath, Settings


class ContrastiveSettings(Settings):
    panel = "Fine-tuning a model"

    steps: NonNegativeInt = 240
    """The most optimiser steps. Few notes get fewer. With 0, only what needs no gradient is learned."""
    batch_size: int = Field(64, ge=2)
    """Pairs of passages in a step, over all workers together. Each pair's negatives are the others."""
    length: int = Field(64, ge=8)
    """Tokens in a passage, special tokens included; the model's limit if that is lower."""
    learning_rate: PositiveFloat = 5e-5
    """AdamW's highest learning rate for the layers."""
    word_learning_rate: PositiveFloat = 3e-3
    """AdamW's highest learning rate for the word embeddings, each of which few steps reach."""
    temperature: PositiveFloat = 0.05
    """Cosines are divided by this in the loss."""
    topic_start: bool = True
    """Start a mean-pooled BERT from the notes' words and topics, with its layers turned down."""
    piece_size: PositiveInt = 128
    """The most passages that a worker puts through the model at once. Lower it if memory is short."""
    checkpoint_steps: PositiveInt = 50
    """Steps between checkpoints."""
    train_workers: PositiveInt | None = None
    """Workers that train. By default every GPU, or one worker on CPUs."""


class AdaptSettings(ContrastiveSettings, HoldoutSettings, ClusterSettings, CorpusSettings):
    """Adapt an embedding model to the notes, and measure whether that helped."""

    panel = "Adapting"

    common = ("model", "static", "device")

    model: InputPath | None = None
    """The embedding model to fine-tune, by id or folder. By default, sentence-transformers/all-MiniLM-L6-v2."""
    static: bool = False
    """Learn a table of word vectors from the notes alone, in place of fine-tuning a model."""
    dimensions: int = Field(1024, ge=8)
    """The length of a static model's vectors."""
    least_patients: int = Field(5, ge=2)
    """A word enters a model's vocabulary only if the notes of this many patients hold it."""
    held_out: int = Field(400, ge=2)
    """The patients on whom the model is measured. At most a fifth of those who can be are taken."""
    seed: NonNegativeInt = 0
    """Decides the order of training, and any new weights."""

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        if self.model and self.static:
            raise ValueError("Give --model or --static, not both")
        if not self.static and self.model_dump(include={"dimensions"}, exclude_defaults=True):
            raise ValueError("--dimensions needs --static")
        if self.static and self.model_dump(
            include=set(ContrastiveSettings.model_fields), exclude_defaults=True
        ):
            raise ValueError("--steps and the other settings of fine-tuning do not apply to --static")
        return self
