"""The patient text that --excerpts adds to the list."""

import numpy as np
import pandas as pd

from longnote.corpus.parts import Corpus
from longnote.matcher.lexical import DocumentFrequency
from longnote.matcher.note_table import NoteTable
from longnote.matcher.scoring import NoteScores
from longnote.matcher.terms import KINDS, count_terms, words
from longnote.schema import Floats

_CHARACTERS, _TERMS = 400, 8


def excerpts(
    note_table: NoteTable, corpus: Corpus, listed: NoteScores, frequencies: DocumentFrequency
) -> pd.DataFrame:
    """A row for each listed note: its start, and that of the nearest note in either chart."""
    texts = note_table.texts(corpus, np.append(listed.notes, listed.nearest[:, :2])) | {-1: ""}
    documents = frequencies.by_column(KINDS["words"].columns)
    columns = {"excerpt": [_start(texts[note]) for note in listed.notes]}
    for side, nearest in zip(("filed", "suggested"), listed.nearest.T, strict=False):
        columns[f"excerpt_{side}"] = [_start(texts[note]) for note in nearest]
        columns[f"terms_{side}"] = [
            _rarest_shared(texts[note], texts[other], documents, frequencies.notes)
            for note, other in zip(listed.notes, nearest, strict=True)
        ]
    return pd.DataFrame(columns)


def _start(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _CHARACTERS else line[:_CHARACTERS] + "…"


def _rarest_shared(text: str, other: str, documents: Floats, notes: int) -> str:
    if not (shared := sorted(set(words(text)) & set(words(other)))):
        return ""
    held = count_terms(shared, "words") @ documents
    rarest = np.argsort(held, kind="stable")[:_TERMS]
    return ", ".join(shared[i] for i in rarest if held[i] <= max(notes / 10, 2))
