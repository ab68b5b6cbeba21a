"""Give each row of a labels table the notes that it may use."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.examples.matching import examples_with_notes, match_notes, write_used_notes
from longnote.corpus.examples.table import KEYS, create_examples
from longnote.corpus.parts import Corpus
from longnote.errors import InputError
from longnote.io.database import Database, column, scalar
from longnote.io.storage import Location
from longnote.schema import NOTES, Indices
from longnote.tasks.outcome.examples.documents import Documents
from longnote.training.documents import join_notes


@dataclass(frozen=True)
class Examples:
    """The rows to predict for, each with the notes that it may use."""

    rows: pd.DataFrame  # the rows of the table that have notes, numbered from 0
    notes: Corpus  # the notes that any of them uses
    members: list[Indices]  # each example's notes in time order, numbered in that corpus's order
    digest: str  # of the keys and the texts

    def undated_notes(self) -> int:
        """Count the notes without a time in examples that have several notes, where order matters."""
        is_undated = self.notes.scan(["available_time"]).read_all()["available_time"].is_null().to_numpy()
        return sum(int(is_undated[own].sum()) for own in self.members if len(own) > 1)

    def gather(self, pieces: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """From a row for each note, in the corpus's order, each example's number and its own notes' rows.

        A chart's notes lie together, so little more than one piece is held at a time.
        """
        order = np.argsort([own.max() for own in self.members], kind="stable")
        needed_from = np.minimum.accumulate([self.members[example].min() for example in order[::-1]])[::-1]
        rest = iter(pieces)
        held, start = next(rest), 0
        for example, first in zip(order, needed_from, strict=True):
            while start + len(held) <= self.members[example].max():
                done = min(first - start, len(held))
                held, start = np.concatenate([held[done:], next(rest)]), start + done
            yield example, held[self.members[example] - start]

    def notes_of_each(self, *columns: str) -> Iterator[tuple[int, np.ndarray]]:
        """Each example's number, and these columns of its notes, (notes, columns)."""
        return self.gather(
            batch.select(columns).to_pandas().to_numpy(object) for batch in self.notes.scan(columns)
        )

    def documents(self, clean: bool) -> Sequence[str]:
        """Each example's notes in time order, as one text."""
        texts = ((example, join_notes(own[:, 0], clean)) for example, own in self.notes_of_each("text"))
        return Documents(texts, len(self.members), self.notes.folder)


def select_examples(
    database: Database,
    corpus: Corpus,
    table: pd.DataFrame,
    categories: Sequence[str],
    folder: Location,
    outcomes: Sequence[str] = (),
) -> tuple[Examples, list[dict[str, Any]]]:
    """Find the notes that each row may use, by patient, encounter and prediction time.

    Also returns the flow table, which counts the rows and patients that are left without notes,
    or without a label in any of the `outcomes`.
    """
    create_examples(database, table)
    is_unlabelled = table[list(outcomes)].isna().all(axis=1) & bool(outcomes)
    database.register("unlabelled", pa.table({"example": np.flatnonzero(is_unlabelled)}))
    flow = match_notes(database, corpus, categories)
    if scalar(database, "SELECT count(*) FROM examples SEMI JOIN unlabelled USING (example)"):
        flow.remove("No label", "example IN (FROM unlabelled)")
        if not flow.steps[-1]["examples"]:
            raise InputError(
                "No row that has a label has notes to use. Check that the labels are of these notes."
            )
    database.execute(f"CREATE TABLE uses AS SELECT example, note_id FROM {examples_with_notes()}")
    notes = write_used_notes(database, corpus, folder)
    order = notes.scan(["note_id", "text_hash"]).read_all()
    database.from_arrow(order.append_column("number", pa.array(np.arange(len(order))))).create("numbered")
    database.execute("""
        CREATE TABLE members AS
        SELECT example, list(number ORDER BY number) AS own, md5(string_agg(text_hash ORDER BY number)) AS texts
        FROM uses JOIN numbered USING (note_id) GROUP BY example
    """)
    found = database.sql("SELECT example, own FROM members ORDER BY example").to_arrow_table()
    [digest] = column(
        database,
        """SELECT md5(string_agg(to_json(row(patient_id, encounter_id, prediction_time, texts)) ORDER BY example))
        FROM examples JOIN members USING (example)""",
    )
    rows = table.iloc[found["example"].to_numpy()].reset_index(drop=True)
    return Examples(rows, notes, list(found["own"].to_numpy()), digest), flow.steps


def write_texts(database: Database, texts: Iterable[tuple[str, str, str]], folder: Location) -> Corpus:
    """A corpus from each note's patient id, id and text."""

    def batch(patient_id: str, note_id: str, text: str) -> pa.RecordBatch:
        described = {
            "text_hash": hashlib.sha256(content := text.encode()).hexdigest(),
            "text_bytes": len(content),
        }
        return pa.RecordBatch.from_pylist(
            [{"note_id": note_id, "patient_id": patient_id, "text": text, **described}], NOTES
        )

    database.from_arrow(pa.RecordBatchReader.from_batches(NOTES, starmap(batch, texts))).create("texts")
    corpus = Corpus.write(database, "texts", folder)
    database.execute("DROP TABLE texts")
    return corpus


def with_keys(table: pd.DataFrame) -> pa.Table:
    """Convert a table to Arrow, so that the columns of `KEYS` keep their types even if they are all null."""
    converted = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    return converted.cast(
        pa.schema(KEYS.field(f.name) if f.name in KEYS.names else f for f in converted.schema)
    )
