"""Rank patients by their whole chart's words and by their best passage."""

from itertools import pairwise

import numpy as np
import pandas as pd

from longnote.schema import Floats
from longnote.tasks.search.question import Question
from longnote.tasks.search.terms import stems

# Chosen on the tuning half of cases_en's queries.
WEIGHTS = {"chart": 1.0, "words": 0.3, "word_pairs": 0.3, "meaning": 0.03}


def evidence(pool: pd.DataFrame, question: Question, vector: Floats) -> pd.DataFrame:
    """A column for each of `WEIGHTS`. Each is relative to the other candidates, so that any model's scale suits."""
    words, chart = _of_the_best(pool["bm25"]), _of_the_best(pool["chart_bm25"])
    cosines = np.stack(pool["vector"]).astype(np.float32) @ vector / np.linalg.norm(vector)
    # A chart that was not among the best scores less than those that were.
    unranked = words * (chart.min() if chart.notna().any() else 1)
    columns = {
        "chart": chart.fillna(unranked.groupby(pool["patient"]).transform("max")),
        "words": words,
        "word_pairs": _word_pairs(pool, question),
        "meaning": (cosines - cosines.max()) / (cosines.std() + 1e-6),
    }
    return pd.DataFrame(columns, pool.index)


def with_scores(pool: pd.DataFrame, question: Question, vector: Floats) -> pd.DataFrame:
    """Give each passage its `own` score, and its patient's best as `score`."""
    scores = evidence(pool, question, vector) @ pd.Series(WEIGHTS)
    return pool.assign(score=scores.groupby(pool["patient"]).transform("max"), own=scores)


def best_passages(scored: pd.DataFrame) -> pd.DataFrame:
    """Each patient's best passage. The best `fit` is first, and within a fit the best score."""
    order = {"fit": True, "score": False, "own": False, "note_id": True, "start": True}
    return scored.sort_values(list(order), ascending=list(order.values())).drop_duplicates("patient")


def _word_pairs(pool: pd.DataFrame, question: Question) -> pd.Series:
    """How many of the query's adjacent words are adjacent in each patient's passages. A rare pair counts more."""
    asked, *passages = (
        set(pairwise(stems(text, question.language, with_stop_words=True)))
        for text in [question.text, *pool["text"]]
    )
    pairs = sorted(asked)
    held = pd.DataFrame([[pair in own for pair in pairs] for own in passages], pool.index, dtype=float)
    held = held.groupby(pool["patient"]).max()
    return pool["patient"].map(_of_the_best(held @ np.log((len(held) + 1) / (held.sum() + 0.5))))


def _of_the_best(scores: pd.Series) -> pd.Series:
    return scores / max(scores.max(), 1e-9)
