"""The settings of `outcome` and `predict`. They import nothing heavy."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from longnote.corpus.memory import TableInput
from longnote.corpus.settings import CorpusSettings, ExampleSettings, HoldoutSettings
from longnote.encoders.catalog import Precision
from longnote.encoders.settings import WorkerSettings
from longnote.engine.settings import ClusterSettings
from longnote.settings import InputPath, PathOrUri, Several
from longnote.studies.settings import StudyRunSettings
from longnote.tasks.outcome.labels.settings import LabelSettings
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods import COVARIATES, METHODS
from longnote.training.settings import Space

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]


class OutcomeStudySettings(LabelSettings, MethodSettings, HoldoutSettings):
    panel = "The sweep"

    method: Several[MethodName] = Field(("tfidf", "stack"), min_length=1)
    """Repeatable."""
    models: dict[MethodName, PathOrUri] = {}  # type: ignore[assignment]  # noqa: RUF012
    """A model for each method by name, which `model` overrides."""
    seeds: PositiveInt = 3
    """How many times to draw the training and validation patients, or the folds."""
    folds: int | None = Field(None, ge=2)
    """Cross-validate by patient in this many folds, in place of the fixed test set.

    By default, 5 folds and one seed if the fixed test set would be too small.
    """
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
    def leaves_the_test_set_open(self) -> bool:
        """Whether the user has said nothing of who is to be tested."""
        return not self.folds and self.splits is None and "test_share" not in self.model_fields_set

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that run. With covariates, the first is the model that has nothing else."""
        return tuple(dict.fromkeys([*([COVARIATES] if self.covariate else []), *self.method]))


class OutcomeSettings(OutcomeStudySettings, ExampleSettings, StudyRunSettings):
    """Fit and compare models that predict outcomes from notes."""

    panel = "The sweep"

    common = ("labels", "outcome", "covariate", "method", "model", "folds", "seeds", "dry_run")

    train_workers: PositiveInt = 1
    """Ray Train workers for each trial. As many trials run at once as the cluster holds."""
    checkpoint_seconds: NonNegativeFloat = 60
    """An epoch ends with a checkpoint if the last one is at least this old."""
    replace_study: bool = False
    """Delete the study in --out, with its models, even though it had other labels."""


class PredictSettings(ClusterSettings, WorkerSettings, ExampleSettings, CorpusSettings):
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
    """auto is the precision of the study that fitted the model, or fp32 if this device cannot run that."""
