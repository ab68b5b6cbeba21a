"""A folder keeps the encoder, model and language of its vectors, so that a flag left out does not change them."""

from dataclasses import asdict, dataclass
from typing import Self

from longnote.commands import FOLDERS
from longnote.encoders.catalog import EncoderName
from longnote.encoders.settings import VectorSettings
from longnote.io.outputs import read_summary
from longnote.io.records import Records
from longnote.io.storage import Location


@dataclass(frozen=True)
class EarlierVectors:
    """What the last `embed` in a folder used."""

    encoder: EncoderName
    model: str | None  # None if none was named
    language: str

    @classmethod
    def read(cls, out: Location) -> Self | None:
        """From the summary, or else from what `keep` wrote."""
        summary = read_summary(out / FOLDERS["embed"])
        if summary is None:
            kept = Records(out).kept_settings("embed")
            return cls(**kept.read_json()) if kept.exists() else None
        used = summary["settings"]
        is_named = used["model"] or used["encoder"] in used["models"]
        # The setting itself may be a path from another working folder.
        return cls(used["encoder"], summary["model"] if is_named else None, used["language"])

    def keep(self, out: Location) -> None:
        """Let the next run find these although the summary is deleted."""
        Records(out).kept_settings("embed").write_json(asdict(self))

    def fill_in(self, settings: VectorSettings) -> VectorSettings:
        """These settings with the earlier language and model, unless given. Another encoder brings its own model."""
        kept: dict[str, str | None] = {}
        if "language" not in settings.model_fields_set:
            kept["language"] = self.language
        if (
            settings.with_encoder(self.encoder).encoder == self.encoder
            and self.encoder not in settings.models
        ):
            kept["model"] = settings.model or self.model
        return settings.model_copy(update=kept)
