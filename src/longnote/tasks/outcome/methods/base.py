"""What an outcome method declares, and what it is given to fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from torch import nn

from longnote.schema import Indices, Scores
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods.objective import OutcomeObjective
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.training.classifiers import Parameters
from longnote.training.loop import Hooks

Source = Literal["text", "vectors", "snippets", "covariates"]


@dataclass(frozen=True)
class Chosen(Sequence[Any]):
    """Some of the inputs. Each is read only when it is asked for, as all the texts may not fit in memory."""

    inputs: Sequence[Any]
    examples: Indices

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, place: Any) -> Any:
        return self.inputs[self.examples[place]]


@dataclass(frozen=True)
class Training:
    """All that a method may use to fit one trial."""

    inputs: Sequence[Any]  # for each example, what the method `reads`
    split: LabelledSplit
    settings: MethodSettings
    parameters: Parameters = field(default_factory=dict)  # from `search`
    hooks: Hooks = field(default_factory=Hooks)
    device: Any = "cpu"
    head: FittedWeights | None = None  # from pre-finetuning, for a method that reads snippets

    @property
    def examples(self) -> tuple[Sequence[Any], Scores]:
        """The inputs and labels of the training examples."""
        return Chosen(self.inputs, self.split.train), self.split.labels[self.split.train]

    def fit_network(
        self, network: nn.Module, inputs: Sequence[Any], batch_size: int, learning_rate: float
    ) -> list[float]:
        """Train on one input an example, and return the validation metric by epoch."""
        schedule = self.settings.schedule(self.settings.epochs, batch_size, learning_rate)
        objective = OutcomeObjective(inputs, np.arange(len(inputs)), self.split, schedule, batch_size)
        return objective.fit(network.to(self.device), self.hooks)


class Method:
    """A way to predict an outcome. A subclass needs `fit` and `score`, and overrides what else differs."""

    # An example's notes as one text, as one pooled vector, or as the CLS states of a pre-finetuned model. A method
    # that also reads covariates gets a dictionary for each example; to any other, their own model's outputs are added.
    reads: tuple[Source, ...] = ("text",)
    input_settings = frozenset({"clean_text"})  # those that change what it reads
    hyperparameters: frozenset[str] = frozenset()  # the settings that fitting reads, and `search` may vary
    classifier: str | None = None  # or else `search` gives the parameters of this library classifier
    is_network = False  # and so trained on Ray Train
    tunes_itself = False  # by folds of the training and validation examples; `fit` returns their `held_out`
    is_binary_only = False
    counts_words = False  # and so is fitted again when the tokeniser changes
    pretrained_by: str | None = None  # the objective of the `pretrain` run whose model it starts from
    ablation_of: str | None = None  # the method whose model and search it shares

    @property
    def has_model(self) -> bool:
        """Whether it needs a language model."""
        return "vectors" in self.reads or "snippets" in self.reads

    def default_model(self, settings: MethodSettings) -> str | None:
        """The language model that it uses unless another is given."""
        return None

    def fit(self, training: Training) -> FittedWeights:
        """Fit on the training examples, and return all that `score` needs."""
        raise NotImplementedError

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        """The outputs for each input, (inputs, outputs), which the outcome's `OutcomeKind` turns into predictions."""
        raise NotImplementedError
