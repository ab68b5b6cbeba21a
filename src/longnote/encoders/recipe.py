"""An encoder fitted to a model: everything that decides a vector, apart from precision."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from longnote.encoders.catalog import EncoderPreset, Overflow, Unit
from longnote.encoders.inputs.passages import PASSAGE_RULES
from longnote.encoders.inputs.sentences import SPLITTER
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.models.native import NativeRecipe
from longnote.encoders.settings import EncodingSettings, VectorSettings
from longnote.errors import InputError
from longnote.schema import SEGMENT_VIEWS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """An exact model, and how notes are cut into segments for it."""

    checkpoint: Checkpoint
    unit: Unit | Literal["passage"]
    overflow: Overflow
    window: int  # with the special tokens
    stride: int  # in tokens of text
    language: str
    global_attention: bool
    native: NativeRecipe | None = None

    @classmethod
    def of(cls, encoder: EncoderPreset, checkpoint: Checkpoint, settings: EncodingSettings) -> Self:
        """Combine an encoder's defaults, the model's token limit and the user's settings."""
        if encoder.readout == "cls" and checkpoint.is_decoder:
            raise InputError(
                f"The model '{checkpoint.name}' is a decoder, whose first token sees none of the text, so its CLS "
                "state says nothing of a note. Use --encoder native, or an encoder such as BERT."
            )
        if encoder.readout != "native" and checkpoint.is_static:
            raise InputError(
                f"The model '{checkpoint.name}' is static, so it has no token states to read or to train. "
                "Use --encoder native, or another --model."
            )
        prompt = settings.prompt if isinstance(settings, VectorSettings) else None
        if prompt is not None and encoder.readout != "native":
            raise InputError("--prompt needs --encoder native.")
        window, stride = settings.window, settings.stride
        limit, native = checkpoint.token_limit, None
        if encoder.readout == "native":
            native = NativeRecipe.of(checkpoint, prompt)
            window = window or min(filter(None, (native.token_limit, limit)), default=encoder.window)
        if window is None:
            window = min(encoder.window, limit or encoder.window)
            if window < encoder.window:
                log.info("Segments hold at most %d tokens, the limit of %s.", window, checkpoint.name)
        elif limit is not None and window > limit:
            raise InputError(f"The model '{checkpoint.name}' takes {limit} tokens at most. Lower --window.")
        room = window - checkpoint.special_tokens
        if room < 1:
            raise InputError(f"A window of {window} holds only special tokens. Raise --window.")
        if stride is not None and stride > room:
            raise InputError(
                f"A stride of {stride} would skip text, as a window of {window} holds {room} tokens of it. "
                "Lower --stride."
            )
        return cls(
            checkpoint,
            settings.unit or encoder.unit,
            settings.overflow or encoder.overflow,
            window,
            stride or min(window // 2, room),
            settings.language,
            encoder.global_attention and checkpoint.has_global_attention,
            native,
        )

    def in_passages(self) -> Self:
        """This recipe for passages of at most a window, which end at sentences and do not overlap."""
        return replace(self, unit="passage", overflow="cut")

    @property
    def views(self) -> tuple[str, ...]:
        """The names of the vectors that each segment gets."""
        return SEGMENT_VIEWS if self.native is None else ("native",)

    @property
    def width(self) -> int:
        """The length of each of those."""
        return (self.native or self.checkpoint).width

    @property
    def most_tokens_a_note(self) -> int | None:
        return self.window if (self.unit, self.overflow) == ("note", "cut") else None

    def describe(self, precision: str) -> dict[str, Any]:
        """What the store fingerprints. A setting that has no effect is left out, so it forces no rebuild."""
        return {
            "model": self.checkpoint.digest,
            "precision": precision,
            "window": self.window,
            "stride": self.stride if self.overflow == "slide" else None,
            "splitter": f"{SPLITTER}, {self.language}" if self.unit != "note" else None,
            "global_attention": self.global_attention,
            # Only where they apply, so that what was stored before they existed keeps its fingerprint.
            **({"native": self.native.describe()} if self.native else {}),
            **({"passages": PASSAGE_RULES} if self.unit == "passage" else {}),
            **({"token_types": True} if self.checkpoint.token_types else {}),
            **({"keeps_case": True} if self.checkpoint.keeps_case else {}),
        }
