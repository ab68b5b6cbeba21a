"""The outcome study's methods and settings. They import nothing heavy."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from longnote.encoders.catalog import EncoderName
from longnote.encoders.settings import EncodingSettings
from longnote.models.settings import PieceSettings, ProvenanceSettings, Space
from longnote.pooling import Pooling
from longnote.settings import Place, Settings, Several, Source
from longnote.tasks.settings import CleaningSettings, HoldoutSettings

WordMethod = Literal["lstm", "lstm_attention", "han", "rcnn"]
SnippetMethod = Literal["bert", "xlnet", "clinical_bert", "clinical_xlnet", "clinical_xlnet_mean"]
MethodName = Literal["tfidf", "xgboost", WordMethod, SnippetMethod]


class SnippetTuningSettings(Settings):
    snippet_epochs: NonNegativeInt = 4
    """The most epochs of pre-finetuning on single snippets."""
    snippet_batch_size: PositiveInt = 32
    """Snippets in a step of pre-finetuning, over all workers together."""
    snippet_learning_rate: PositiveFloat = 1e-5
    """Adam's learning rate in pre-finetuning."""


class EpochSettings(Settings):
    epochs: NonNegativeInt = 30
    """The most epochs of the BiLSTM over snippets, and of the word networks."""
    patience: PositiveInt = 5
    """Stop after this many epochs without a better validation AUROC."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout in the networks and heads. A language model keeps its own."""


class SequenceSettings(EpochSettings):
    batch_size: PositiveInt = 128
    """Examples in a step of the BiLSTM, over all workers together."""
    learning_rate: PositiveFloat = 1e-4
    """Adam's learning rate for the BiLSTM."""
    lstm_width: PositiveInt | None = None
    """The width of each direction of the BiLSTM. By default, the language model's."""


class WordSettings(EpochSettings):
    word_width: PositiveInt = 128
    """The width of the word networks' embeddings, and of each direction of their LSTMs."""
    word_batch_size: PositiveInt = 32
    """Examples in a step of a word network, over all workers together."""
    word_learning_rate: PositiveFloat = 1e-3
    """Adam's learning rate for the word networks."""
    max_words: PositiveInt = 4096
    """The most words of an example that a word network reads."""


class MethodSettings(
    SnippetTuningSettings, SequenceSettings, WordSettings, CleaningSettings, PieceSettings, EncodingSettings
):
    """What a model is saved with."""

    snippet_tokens: int = Field(512, ge=4)
    """Tokens in a snippet, special tokens included; the model's limit if that is lower."""
    max_snippets: PositiveInt = 32
    """The most snippets of an example that are read."""
    keep: Literal["last", "first"] = "last"
    """Which end of an example is kept under --max-snippets and --max-words."""
    encoder: EncoderName = "bert_te_sliding"
    """The encoder under the xgboost method."""
    pooling: Pooling = "mean_max"
    """The pooling under the xgboost method."""

    def kept(self, most: int) -> slice:
        return slice(most) if self.keep == "first" else slice(-most, None)


class OutcomeStudySettings(MethodSettings, HoldoutSettings, ProvenanceSettings):
    labels: Source | None = None
    """A table of `patient_id`, label columns, and optionally `encounter_id` and `prediction_time`. Required."""
    outcome: Several[str] = ()
    """A label column to predict. Repeatable. By default, every binary column."""
    subgroup: Several[str] = ()
    """A column of the labels to break results down by. Repeatable. By default, numbers and short categories."""
    method: Several[MethodName] = Field(("tfidf", "xgboost"), min_length=1)
    """Repeatable."""
    models: dict[Literal["xgboost", SnippetMethod], Place] = {}  # type: ignore[assignment]  # noqa: RUF012
    """A model for each method by name, which `model` overrides."""
    seeds: PositiveInt = 3
    """How many times to draw the training and validation patients."""
    search: dict[MethodName, Space] = {}  # noqa: RUF012
    """For each method, its hyperparameters: a value, a list to try, or a range to sample."""
    search_samples: PositiveInt = 10
    """How many candidates to draw from a search space that holds a range."""
    published: bool = False
    """Show the Clinical XLNet paper's tables beside the results."""
