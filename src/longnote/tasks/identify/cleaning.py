"""Remove from the table `notes` the text that gives a patient away without saying anything about them."""

from collections.abc import Iterator

import pyarrow as pa

from longnote.encoders.inputs.sentences import split_sentences
from longnote.io.database import Database, scalar

CLEANING_RULE = "Nothing left after cleaning"  # in the flow table, if the text was cleaned

_MARK = r"'\[\*\*[^\[\]]*\*\*\]'"
_SENTENCES = pa.schema([("note_id", pa.string()), ("sentences", pa.list_(pa.string()))])

_KEEP_UNSHARED = """
CREATE TABLE sentences AS
SELECT note_id, unnest(sentences) AS sentence, generate_subscripts(sentences, 1) AS place FROM split;

CREATE OR REPLACE TABLE notes AS
WITH shared AS (
    SELECT lower(sentence) AS key FROM sentences GROUP BY key HAVING min(note_id) <> max(note_id)
), kept AS (
    SELECT note_id, string_agg(sentence, chr(10) || chr(10) ORDER BY place) AS rest
    FROM sentences ANTI JOIN shared ON lower(sentence) = key GROUP BY note_id
)
SELECT notes.* REPLACE (coalesce(rest, '') AS text) FROM notes LEFT JOIN kept USING (note_id)
"""


def remove_marks(database: Database) -> bool:
    """Blank out MIMIC's [** **] de-identification marks, and return whether there were any."""
    update = (
        f"UPDATE notes SET text = regexp_replace(text, {_MARK}, ' ', 'g') WHERE regexp_matches(text, {_MARK})"
    )
    return bool(scalar(database, update))


def remove_copies(database: Database, language: str) -> None:
    """Drop every sentence that several notes share, whoever's they are.

    Looking within charts only would let the label edit the text: a shared sentence would mark a wrong pair.
    """

    def split() -> Iterator[pa.RecordBatch]:
        for batch in reader.sql("SELECT note_id, text FROM notes").to_arrow_reader(512):
            sentences = [split_sentences(text, language) for text in batch["text"].to_pylist()]
            yield pa.record_batch([batch["note_id"], sentences], _SENTENCES)

    with database.cursor() as reader:
        database.from_arrow(pa.RecordBatchReader.from_batches(_SENTENCES, split())).create("split")
    database.execute(_KEEP_UNSHARED)
