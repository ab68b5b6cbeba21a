"""The patient text that --excerpts adds to the list."""

import numpy as np
import pandas as pd

from longnote.corpus.parts import Corpus
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.model import MatcherModel
from longnote.tasks.audit.context import RareTerms, shared_words

_CHARACTERS, _TERMS, _UNCOMMON_SHARE = 400, 8, 0.1


def excerpts(
    note_table: NoteTable, corpus: Corpus, listed: pd.DataFrame, model: MatcherModel
) -> pd.DataFrame:
    """A row for each listed note: its start, and that of the nearest note in either chart."""
    nearest = {side: note_table.numbers_of(listed[f"nearest_note_{side}"]) for side in ("filed", "suggested")}
    block = note_table.block(np.concatenate([listed.index, *nearest.values()]))
    rare_words = RareTerms.of(model, "words")
    texts = dict(zip(block.numbers, block.texts(corpus), strict=True)) | {-1: ""}
    columns = {"excerpt": [_start(texts[note]) for note in listed.index]}
    for side, others in nearest.items():
        shared = (
            shared_words(texts[note], texts[other]) for note, other in zip(listed.index, others, strict=True)
        )
        columns[f"excerpt_{side}"] = [_start(texts[other]) for other in others]
        columns[f"terms_{side}"] = [
            ", ".join(rare_words.rare_among(terms, _UNCOMMON_SHARE)[:_TERMS]) for terms in shared
        ]
    return pd.DataFrame(columns, listed.index)


def _start(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _CHARACTERS else line[:_CHARACTERS] + "…"
