"""The settings of `embed`."""

from typing import Self

from pydantic import PositiveInt, model_validator

from longnote.corpus.settings import CutOffSettings
from longnote.encoders.settings import VectorSettings
from longnote.engine.settings import EncodingRunSettings
from longnote.settings import InputPath


class EmbedSettings(VectorSettings, CutOffSettings, EncodingRunSettings):
    """Turn notes into note and patient vectors."""

    common = ("model", "encoder", "pooling", "device", "precision", "examples", "passages", "dry_run")

    model: InputPath | None = None
    """A Hugging Face encoder, by id or folder. By default, the folder's earlier one, or else the encoder's own."""
    passages: bool = False
    """Also write a vector for each passage of every note, with its place in the note."""
    passage_tokens: PositiveInt | None = None
    """The most tokens in a passage. By default 128, as in `index`."""
    export_notes: bool = True
    """Write note vectors as well as patient vectors."""
    skip_crashing_notes: bool = False
    """Leave out a note that crashes its worker every time. Its patient's vector is then made without it."""
    dry_run: bool = False
    """Report notes, tokens, work left, time and disk needed, and change nothing."""

    @property
    def levels(self) -> list[str]:
        """What gets a vector. A whole chart would hold the future of its examples, so they take its place."""
        pooled = "patients" if self.examples is None else "examples"
        return ["notes"] * self.export_notes + [pooled] + ["passages"] * self.passages

    @model_validator(mode="after")
    def _needs_passages(self) -> Self:
        if self.passage_tokens and not self.passages:
            raise ValueError("--passage-tokens needs --passages")
        return self
