"""The outcome study's methods and settings. They import nothing heavy."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from longnote.corpus.memory import TableInput
from longnote.corpus.settings import CorpusSettings, HoldoutSettings
from longnote.encoders.catalog import EncoderName, Precision
from longnote.encoders.pooling import Pooling
from longnote.encoders.settings import VectorSettings, WorkerSettings
from longnote.engine.settings import ClusterSettings, EncodingRunSettings
from longnote.settings import InputPath, PathOrUri, Settings, Several
from longnote.tasks.outcome.methods import COVARIATES, METHODS
from longnote.training.settings import (
    CleaningSettings,
    PieceSettings,
    ProvenanceSettings,
    Space,
    TrainingSettings,
)

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]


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


class LabelSettings(Settings):
    panel = "The labels"

    labels: TableInput | None = None
    """A table of `patient_id`, label columns, and optionally `encounter_id` and `prediction_time`. Required."""
    outcome: Several[str] = ()
    """A label column to predict. Repeatable. By default, every binary column."""
    kind: Literal["auto", "binary", "multiclass", "numeric"] = "auto"
    """What kind of label each --outcome is. auto goes by its values."""
    event_column: str | None = None
    """For a time-to-event outcome: the column that is 1 if the event happened, and 0 if follow-up ended first."""
    time_column: str | None = None
    """The time from the prediction to that event or end, in any unit; or its date."""
    horizon: Several[PositiveFloat] = ()
    """A time at which to report AUROC and calibration. Repeatable. By default, about the median time of the events."""
    covariate: Several[str] = ()
    """A column of numbers or categories that every method gets beside the notes. Repeatable."""
    subgroup: Several[str] = ()
    """A column of the labels to break results down by. Repeatable. By default, numbers and short categories."""

    @model_validator(mode="after")
    def _is_whole_follow_up(self) -> Self:
        if (self.event_column is None) != (self.time_column is None) or (
            self.horizon and not self.event_column
        ):
            raise ValueError("A time-to-event outcome needs both --event-column and --time-column")
        return self


class OutcomeStudySettings(LabelSettings, MethodSettings, HoldoutSettings, ProvenanceSettings):
    panel = "The sweep"

    method: Several[MethodName] = Field(("tfidf", "xgboost"), min_length=1)
    """Repeatable. Try stack first."""
    models: dict[MethodName, PathOrUri] = {}  # type: ignore[assignment]  # noqa: RUF012
    """A model for each method by name, which `model` overrides."""
    seeds: PositiveInt = 3
    """How many times to draw the training and validation patients, or the folds."""
    folds: int | None = Field(None, ge=2)
    """Cross-validate by patient in this many folds, in place of the fixed test set."""
    search: dict[MethodName, Space] = {}  # noqa: RUF012
    """For each method, its hyperparameters: a value, a list to try, or a range to sample."""
    search_samples: PositiveInt = 10
    """How many candidates to draw from a search space that holds a range."""
    published: bool = False
    """Show the Clinical XLNet paper's tables beside the results."""
    explain: bool = False
    """List the terms and covariates that carry the models. The terms are words of the notes."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.folds and self.splits is not None:
            raise ValueError("--folds tests on every patient in turn, so it cannot follow --splits")
        if COVARIATES in self.method and not self.covariate:
            raise ValueError(f"The method {COVARIATES} needs --covariate")
        return self

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that run. With covariates, the first is the model that has nothing else."""
        return tuple(dict.fromkeys([*([COVARIATES] if self.covariate else []), *self.method]))


class OutcomeSettings(OutcomeStudySettings, EncodingRunSettings):
    """Fit and compare models that predict outcomes from notes."""

    panel = "The sweep"

    common = ("labels", "outcome", "covariate", "method", "model", "folds", "seeds", "dry_run")

    trial_cpus: PositiveInt = 1
    """CPUs for each trial, or for each of its training workers."""
    train_workers: PositiveInt = 1
    """Ray Train workers for each trial. As many trials run at once as the cluster holds."""
    checkpoint_seconds: NonNegativeFloat = 60
    """An epoch ends with a checkpoint if the last one is at least this old."""
    dry_run: bool = False
    """Report the examples, the splits and the planned trials, and change nothing."""


class PredictSettings(ClusterSettings, WorkerSettings, CorpusSettings):
    """Score patients with a saved outcome model."""

    panel = "Encoding"

    common = ("fitted", "examples")

    fitted: InputPath | None = None
    """A model that `outcome` saved: a folder of outcome/models. Required."""
    examples: TableInput | None = None
    """A table of `patient_id`, and optionally `encounter_id` and `prediction_time`. By default, every patient.

    It must hold the covariates, if the model has any.
    """
    explain: bool = False
    """Also write the sentences that raise and lower each prediction most. They are text of the notes."""
    precision: Literal["auto", Precision] = "auto"
    """auto is the precision of the study that fitted the model, or fp32 after int8, or after fp16 without a GPU."""
