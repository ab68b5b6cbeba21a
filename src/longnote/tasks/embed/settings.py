"""The settings of `embed`."""

from longnote.encoders.settings import VectorSettings
from longnote.engine.settings import EncodingRunSettings


class EmbedSettings(VectorSettings, EncodingRunSettings):
    """Turn notes into note and patient vectors."""

    common = ("model", "encoder", "pooling", "device", "precision", "dry_run")

    export_notes: bool = True
    """Write note vectors as well as patient vectors."""
    skip_crashing_notes: bool = False
    """Leave out a note that crashes its worker every time. Its patient's vector is then made without it."""
    dry_run: bool = False
    """Report notes, tokens, work left, time and disk needed, and change nothing."""
