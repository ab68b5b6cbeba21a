"""The settings of `adapt`. They import nothing heavy."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from longnote.corpus.settings import CorpusSettings, HoldoutSettings
from longnote.engine.settings import ClusterSettings
from longnote.settings import InputPath
from longnote.tasks.adapt.contrastive.settings import ContrastiveSettings
from longnote.tasks.adapt.static.settings import StaticSettings


class AdaptSettings(ContrastiveSettings, StaticSettings, HoldoutSettings, ClusterSettings, CorpusSettings):
    """Adapt an embedding model to the notes, and measure whether that helped."""

    panel = "Adapting"

    common = ("model", "static", "device")

    model: InputPath | None = None
    """The embedding model to fine-tune, by id or folder. By default, sentence-transformers/all-MiniLM-L6-v2."""
    static: bool = False
    """Learn a table of word vectors from the notes alone, in place of fine-tuning a model."""
    held_out: int = Field(400, ge=2)
    """The patients on whom the model is measured. At most a fifth of those who can be are taken."""
    seed: NonNegativeInt = 0
    """Decides the order of training, and any new weights."""

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        if self.model and self.static:
            raise ValueError("Give --model or --static, not both")
        if not self.static and self.model_dump(
            include=set(StaticSettings.model_fields), exclude_defaults=True
        ):
            raise ValueError("--dimensions and --least-patients need --static")
        if self.static and self.model_dump(
            include=set(ContrastiveSettings.model_fields), exclude_defaults=True
        ):
            raise ValueError("--steps and the other settings of fine-tuning do not apply to --static")
        return self
