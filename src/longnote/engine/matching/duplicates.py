"""Pairs of charts that may be one person: each one's notes would be at home in the other."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax

from longnote.corpus.parts import Corpus
from longnote.engine.matching.checking import Checked, CorpusCheck
from longnote.engine.on_demand import Runtime
from longnote.engine.settings import EncodingRunSettings
from longnote.io.storage import Location
from longnote.io.store import Store
from longnote.io.workspace import Workspace
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.model import MatcherModel, TooFewChartsError
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.matcher.settings import MatcherParameters
from longnote.reports.tables import to_csv

if TYPE_CHECKING:
    from longnote.engine.matching.matcher import Matcher

DUPLICATES_FILE = "duplicates.csv"

_LOWEST_SCORE = 0.6

# Of the fit of a typical note to its own chart: what a candidate has to beat.
_BAR = 0.6


def duplicates_in(checked: Checked, note_table: NoteTable) -> pd.DataFrame | None:
    """The pairs that an audit's scores show, or None unless it compared every note with every chart.

    The suspects alone would not do, since the notes of a second id fit their own chart well.
    """
    is_one_block = len(note_table.sample()) == len(note_table.notes)
    is_all_searched = checked.share_searched == 1 and not np.isnan(checked.scored.misfit).any()
    if len(checked.scored.notes) < len(note_table.notes) or not (is_one_block or is_all_searched):
        return None
    return duplicate_charts(note_table, checked.scored, checked.model)


def check_for_duplicates(
    corpus: Corpus, matcher: "Matcher", settings: EncodingRunSettings, workspace: Workspace, runtime: Runtime
) -> tuple[pd.DataFrame, bool]:
    """Run the audit's check on every note. Returns the pairs, and whether they rest on copies alone.

    They do if too few charts have several notes to learn from.
    """
    note_table = NoteTable.of(corpus, matcher.peer_columns)
    reader = matcher.encoded(corpus, note_table, settings, workspace, runtime)[0]
    check = CorpusCheck(reader, note_table, Store(workspace.new_scratch()), "exact", runtime.map)
    every = np.arange(len(note_table.notes))
    suspected = np.full(len(every), np.finfo(float).tiny)  # so that a chart's only note is searched for too
    copies_only = False
    if matcher.model is not None:
        checked = check.check(matcher.model, every, suspected)
    else:
        try:
            checked = check.fit_and_check(every, suspected)
        except TooFewChartsError:
            copies_only = True
            sample = reader.read_in_shards(note_table, note_table.sample(), runtime.map)
            checked = check.check(MatcherModel.indifferent(sample, MatcherParameters()), every, suspected)
    return duplicate_charts(note_table, checked.scored, checked.model), copies_only


def write_duplicates(pairs: pd.DataFrame, folder: Location) -> None:
    (folder / DUPLICATES_FILE).write_bytes(to_csv(pairs).encode())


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
