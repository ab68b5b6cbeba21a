import pytest

import longnote
from tests.support.files import read_rows


@pytest.fixture
def ingest(tmp_path):
    """Ingests into `out`, and gives the corpus's notes by id."""

    def run(notes, out="out", **options):
        longnote.ingest(notes, out=tmp_path / out, **options)
        return {row["note_id"]: row for row in read_rows(tmp_path / out / "corpus/notes")}

    return run


@pytest.fixture
def skipped(tmp_path):
    def read(out="out"):
        return {row["note_id"]: row["reason"] for row in read_rows(tmp_path / out / "corpus/skipped.parquet")}

    return read
