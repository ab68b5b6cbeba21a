"""The settings that the outcome methods read, and that a model is saved with. They import nothing heavy."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from longnote.encoders.catalog import EncoderName
from longnote.encoders.pooling import Pooling
from longnote.encoders.settings import VectorSettings
from longnote.settings import Settings
from longnote.training.settings import CleaningSettings, PieceSettings, TrainingSettings


class SnippetTuningSettings(Settings):
    panel = "Training"

    snippet_epochs: NonNegativeInt = 4
    """The most epochs of pre-finetuning on single snippets."""
    snippet_batch_size: PositiveInt = 32
    """Snippets in a step of pre-finetuning, over all workers together."""
    snippet_learning_rate: PositiveFloat = 1e-5
    """Adam's learning rate in pre-finetuning."""


# The settings that decide pre-finetuning, apart from how text is cut.
TUNING = {*SnippetTuningSettings.model_fields, "patience", "dropout"}


class EpochSettings(Settings):
    panel = "Training"

    epochs: NonNegativeInt = 30
    """The most epochs of the BiLSTM over snippets, and of the word networks."""
    patience: PositiveInt = 5
    """Stop after this many epochs without a better validation score."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout in the networks and heads. A language model keeps its own."""


class SequenceSettings(EpochSettings):
    panel = "Training"

    batch_size: PositiveInt = 128
    """Examples in a step of the BiLSTM, over all workers together."""
    learning_rate: PositiveFloat = 1e-4
    """Adam's learning rate for the BiLSTM."""
    lstm_width: PositiveInt | None = None
    """The width of each direction of the BiLSTM. By default, the language model's."""


class WordSettings(EpochSettings):
    panel = "Training"

    word_width: PositiveInt = 128
    """The width of the word networks' embeddings, and of each direction of their LSTMs."""
    word_batch_size: PositiveInt = 32
    """Examples in a step of a word network, over all workers together."""
    word_learning_rate: PositiveFloat = 1e-3
    """Adam's learning rate for the word networks."""
    max_words: PositiveInt = 4096
    """The most words of an example that a word network reads."""


class MethodSettings(
    SnippetTuningSettings, SequenceSettings, WordSettings, CleaningSettings, PieceSettings, VectorSettings
):
    """What a model is saved with."""

    panel = "What the methods read"

    snippet_tokens: int = Field(512, ge=4)
    """Tokens in a snippet, special tokens included; the model's limit if that is lower."""
    max_snippets: PositiveInt = 32
    """The most snippets of an example that are read."""
    keep: Literal["last", "first"] = "last"
    """Which end of an example is kept under --max-snippets and --max-words."""
    encoder: EncoderName = "bert_te_sliding"
    """The encoder under the stack and xgboost methods."""
    pooling: Pooling = "mean_max"
    """The pooling under those methods. With the native encoder it is avg unless given."""

    def schedule(self, epochs: int, batch_size: int, learning_rate: float) -> TrainingSettings:
        """The settings of the training loop for one stage."""
        return TrainingSettings.model_construct(
            epochs=epochs, patience=self.patience, batch_size=batch_size, learning_rate=learning_rate
        )

    def kept(self, most: int) -> slice:
        """The slice that keeps the first or the last `most` items, as `keep` says."""
        return slice(most) if self.keep == "first" else slice(-most, None)
