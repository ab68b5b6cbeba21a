"""Pairs of charts that may be one person: each one's notes would be at home in the other."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.note_scores import NoteScores

_LOWEST_SCORE = 0.6

# Of the fit of a typical note to its own chart: what a candidate has to beat.
_BAR = 0.6


def duplicate_charts(
    note_table: NoteTable, scored: NoteScores, matcher: MatcherModel, lowest: float = _LOWEST_SCORE
) -> pd.DataFrame:
    """List the pairs of charts that may be one person, likeliest first.

    Each note gives up to one vote to other charts. A pair's score is the share of its notes that vote for it.
    """
    bar = _BAR * np.mean([scorer.ranking @ matcher.typical for scorer in matcher.scorers])
    bar = bar if bar > 0 else 30  # a matcher that learned nothing gives no votes
    shares = softmax(np.column_stack([scored.scores[:, 1:], np.full(len(scored.notes), bar)]), axis=1)[:, :-1]
    # A copy settles where a note's vote goes, unless it is boilerplate that many charts hold.
    copies = np.sum(scored.copies >= 0, axis=1, keepdims=True)
    is_copied = (copies > 0) & (copies < scored.copies.shape[1])
    other = np.where(is_copied, scored.copies, scored.charts[:, 1:])
    rows, columns = np.nonzero(other >= 0)
    ends = np.sort([note_table.owner[scored.notes[rows]], other[rows, columns]], axis=0)
    votes = pd.DataFrame(
        {
            "a": ends[0],
            "b": ends[1],
            "votes": np.where(is_copied, 1, shares)[rows, columns],
            "copies": is_copied[rows, 0],
        }
    )
    pairs = votes.groupby(["a", "b"], as_index=False).sum()
    sizes = np.bincount(note_table.owner)
    table = pd.DataFrame(
        {
            "patient_id": note_table.patients_at(pairs["a"].to_numpy()),
            "other_patient_id": note_table.patients_at(pairs["b"].to_numpy()),
            "score": (pairs["votes"] / (sizes[pairs["a"]] + sizes[pairs["b"]])).round(4),
            "notes": sizes[pairs["a"]],
            "other_notes": sizes[pairs["b"]],
            "notes_with_a_copy": pairs["copies"],
        }
    )
    return table[table["score"] >= lowest].sort_values("score", ascending=False, kind="stable")
