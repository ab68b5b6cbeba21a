"""How notes are cut, and what runs the model."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from longnote.encoders.catalog import EncoderName, Overflow, Precision, Unit
from longnote.encoders.pooling import Pooling
from longnote.settings import InputPath, PathOrUri, Settings


class WorkerSettings(Settings):
    panel = "Encoding"

    least_cosine: float = Field(0.99, gt=0, le=1)
    """int8 is refused, and auto passes over fp16 and bf16, if a sample's vectors have a lower cosine to fp32."""
    token_budget: PositiveInt | None = None
    """The most tokens in a batch. It halves when a GPU runs out of memory."""
    cache_mb: NonNegativeInt = 512
    """Each worker's memory for segments that may come again, such as templates. On a GPU, it is the GPU's."""


class EncodingSettings(WorkerSettings):
    panel = "Encoding"

    model: InputPath | None = None
    """A Hugging Face encoder, by id or folder. By default, the encoder's own."""
    models: dict[Literal[EncoderName, "han", "htn"], PathOrUri] = {}  # noqa: RUF012
    """A model for each encoder by name, which `model` overrides."""
    language: str = Field("en", pattern="^[a-z]{2}$")
    """The two-letter code of the language whose sentence rules apply, such as fr."""
    window: PositiveInt | None = None
    """The most tokens in a segment, special tokens included. By default, the encoder's or the model's limit."""
    stride: PositiveInt | None = None
    """Tokens of text from the start of one window to that of the next. By default, half the window."""
    unit: Unit | None = None
    """Encode sentences or the whole note. By default, as the encoder does."""
    overflow: Overflow | None = None
    """Slide windows over a unit that is too long, or cut it. By default, as the encoder does."""
    precision: Literal["auto", Precision] = "auto"
    """auto is fp16 on GPUs if the model bears it, and on CPUs fp32, or bf16 for a large run. A store keeps it."""

    def model_for(self, name: str, default: str) -> str:
        """The model of a named encoder or method: `model`, else its entry in `models`, else the default."""
        return self.model or next((model for key, model in self.models.items() if key == name), default)

    def for_static_model(self) -> Self:
        """These settings, in fp32 and on CPUs. Adding up rows gains nothing from a GPU or a lower precision."""
        on_cpus = {"device": "cpu"} if hasattr(self, "device") else {}
        return self.model_copy(update={"precision": "fp32"} | on_cpus)


class VectorSettings(EncodingSettings):
    """All that decides a note's vector."""

    panel = "Encoding"

    encoder: EncoderName = "bert_te_sliding"
    """How notes are cut and pooled. Unless given: the folder's earlier one, or native for a --model with a recipe."""
    pooling: Pooling = "mean_max"
    """Applied to tokens, segments and notes. Under native it is avg unless given, and applies to windows and notes."""
    prompt: str | None = None
    """Under native, the text before each window. By default, the model's own."""

    def with_encoder(self, encoder: EncoderName) -> Self:
        """These settings with this encoder and its usual pooling, unless an encoder was given."""
        if "encoder" in self.model_fields_set:
            return self
        is_avg = encoder == "native" and "pooling" not in self.model_fields_set
        return self.model_copy(update={"encoder": encoder, "pooling": "avg" if is_avg else self.pooling})

    @model_validator(mode="before")
    @classmethod
    def _suit_the_encoder(cls, given: Any) -> Any:
        return {"pooling": "avg"} | given if given.get("encoder") == "native" else given
