"""A folder that holds vectors keeps their encoder, so that the same command never changes what they mean."""

from longnote.encoders.catalog import EncoderName
from longnote.io.outputs import read_summary
from longnote.io.records import Records
from longnote.io.storage import Location


def earlier_encoder(out: Location) -> EncoderName | None:
    """The encoder of the folder's vectors, or else of a run that was killed or whose results were erased."""
    summary = read_summary(out / "embed")
    if summary is not None:
        return summary["settings"]["encoder"]
    kept = Records(out).kept_settings("embed")
    return kept.read_json()["encoder"] if kept.exists() else None


def keep_encoder(records: Records, encoder: EncoderName) -> None:
    records.kept_settings("embed").write_json({"encoder": encoder})
