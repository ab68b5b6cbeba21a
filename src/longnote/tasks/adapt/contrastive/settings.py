"""The settings of fine-tuning. They import nothing heavy."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from longnote.settings import Settings


class ContrastiveSettings(Settings):
    panel = "Fine-tuning a model"

    steps: NonNegativeInt = 400
    """The most optimiser steps. Few notes get fewer. With 0, only what needs no gradient is learned."""
    batch_size: int = Field(64, ge=2)
    """Pairs of passages in a step, over all workers together. Each pair's negatives are the others."""
    length: int = Field(64, ge=8)
    """Tokens in a passage, special tokens included; the model's limit if that is lower."""
    learning_rate: PositiveFloat = 1e-4
    """AdamW's highest learning rate for the layers."""
    word_learning_rate: PositiveFloat = 3e-3
    """AdamW's highest learning rate for the word embeddings, each of which few steps reach."""
    temperature: PositiveFloat = 0.05
    """Cosines are divided by this in the loss."""
    piece_size: PositiveInt = 128
    """The most passages that a worker puts through the model at once. Lower it if memory is short."""
    checkpoint_steps: PositiveInt = 50
    """Steps between checkpoints."""
    train_workers: PositiveInt | None = None
    """Workers that train. By default every GPU, or one worker on CPUs."""
