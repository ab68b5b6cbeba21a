"""Corpora for tests of the matcher: a note mixes common words, its disease's, and its patient's own."""

import random
import string

import numpy as np
import pandas as pd

from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.inputs.notes import Notes
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.note_scores import score_notes
from longnote.matcher.settings import MatcherParameters

SMALL = MatcherParameters(topics=24, candidates=8)


def _words(name, count):
    rng = random.Random(name)
    return ["".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(count)]


def note_of(patient, number, own_words=6):
    rng = random.Random(f"{patient} {number}")
    chosen = rng.choices(_words("common", 60), k=14) + rng.sample(_words(f"disease {patient % 12}", 12), 5)
    chosen += rng.sample(_words(f"patient {patient}", 10), own_words)
    rng.shuffle(chosen)
    return " ".join(chosen)


def chart_rows(patients, notes=4, own_words=6):
    return [
        {"note_id": f"{p:03d}-{n}", "patient_id": f"{p:03d}", "text": note_of(p, n, own_words)}
        for p in range(patients)
        for n in range(notes)
    ]


def moved(rows, moves):
    """`moves` gives the wrong patient of some notes, by note id."""
    return [row | {"patient_id": moves.get(row["note_id"], row["patient_id"])} for row in rows]


def filing_of(rows, vectors=None):
    table = pd.DataFrame(rows).reindex(columns=["note_id", "patient_id", "is_error", "peers", "day"])
    note_table = NoteTable.of_table(table.fillna({"peers": -1}).astype({"peers": int}))
    return note_table, note_table.block(np.arange(len(rows))).filing(
        Notes.read([row["text"] for row in rows], vectors)
    )


def judged(rows, matcher=None, settings=SMALL, vectors=None):
    """The note_table, the matcher, and its scores of all the notes."""
    note_table, filing = filing_of(rows, vectors)
    if matcher is None:
        matcher, extractor, known = MatcherModel.fit(filing, settings)
    else:
        extractor, known = matcher.with_frequencies_of(filing.notes).extractor(filing, settings), None
    return note_table, matcher, score_notes(extractor, matcher.scorers, np.arange(len(rows)), known=known)
