"""The settings of `embed`."""

from longnote.encoders.catalog import EncoderName
from longnote.encoders.pooling import Pooling
from longnote.engine.settings import EncodingRunSettings


class EmbedSettings(EncodingRunSettings):
    """Turn notes into note and patient vectors."""

    common = ("model", "encoder", "pooling", "device", "precision", "dry_run")

    encoder: EncoderName = "bert_te_sliding"
    """How a note is cut into segments, and which states make a segment's vector."""
    pooling: Pooling = "mean_max"
    """Applied at each level: tokens, segments, notes."""
    export_notes: bool = True
    """Write note vectors as well as patient vectors."""
    dry_run: bool = False
    """Report notes, tokens, work left, time and disk needed, and change nothing."""
