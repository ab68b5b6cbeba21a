"""Fetch the passages that may answer a query: by their words, by their meaning, and by their whole chart's words."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from longnote.corpus.filters import FilterSettings
from longnote.io.lance import BooleanQuery, FullTextQuery, MatchQuery, Occur, Table
from longnote.schema import Floats
from longnote.tasks.search.question import Question
from longnote.tasks.search.reading import Fit
from longnote.tasks.search.tables import are_few, label_number, listed, not_keys
from longnote.tasks.search.terms import any_of, whole_notes

_COLUMNS = [
    "key",
    "patient",
    "patient_id",
    "note_id",
    "start",
    "end",
    "note_date",
    "category",
    "text",
    "vector",
]
_PASSAGES_A_PATIENT = 3
_PROBES_OF_PARTITIONS = 0.05


def note_conditions(filters: FilterSettings, kept_columns: Sequence[str]) -> list[str]:
    """SQL for the filters that choose among a patient's notes. Several values of one column are alternatives."""
    bounds = {">=": filters.since, "<=": filters.until}
    return [f"note_date {sign} date '{day.isoformat()}'" for sign, day in bounds.items() if day] + [
        f"array_has_any(labels, [{listed(label_number(column, value) for value in wanted)}])"
        for column, wanted in filters.wanted_labels(kept_columns).items()
    ]


@dataclass(frozen=True)
class Retriever:
    passages: Table
    charts: Table
    is_exhaustive: bool = False
    # SQL that leaves out the rows which the corpus has outgrown.
    current_passages: Sequence[str] = ()
    current_charts: Sequence[str] = ()

    def without(self, note_keys: Sequence[int], chart_keys: Sequence[int]) -> Self:
        """The same retriever, which passes over the rows that have these keys."""
        return replace(self, current_passages=not_keys(note_keys), current_charts=not_keys(chart_keys))

    def candidates(
        self, question: Question, vector: Floats, on_notes: list[str], on_patients: list[str], depth: int
    ) -> tuple[pd.DataFrame, Fit]:
        """About `depth` passages, and the best fit of any that were left.

        Each has its own `bm25`, its chart's, and the `best_fit` that a reading of it could give.
        """
        conditions = [*on_notes, *on_patients]
        matching = partial(self._matching, question, conditions=conditions, count=depth)
        by_fit = {
            Fit.PART: matching(any_of(map(question.lookup, question.required or question.terms))),
            Fit.WHOLE: matching(question.lookup(question.ideal)),
        }
        if len(by_fit[Fit.WHOLE]) == depth:
            by_fit[Fit.AS_TYPED] = matching(question.lookup(question.ideal, as_typed=True))
        left = min((fit for fit, passages in by_fit.items() if len(passages) == depth), default=Fit.NO_WORD)
        found = list(by_fit.values())
        matched = set(pd.concat(found)["patient"])

        count = depth // _PASSAGES_A_PATIENT
        charts = pd.Series(dtype=float)
        if not on_notes:  # or notes that the filters leave out would count
            charts = self._chart_scores(question, matched, on_patients, count)
        if not question.required:
            nearest = self.nearest_passages(vector, [*self.current_passages, *conditions], count, _COLUMNS)
            if lacking := {*charts.index, *nearest["patient"]} - matched:
                among = [*on_notes, among_patients(lacking)]
                found.append(self._matching(question, None, among, _PASSAGES_A_PATIENT * len(lacking)))
            found.append(nearest)
        pool = pd.concat(found).drop_duplicates(["key", "start"], ignore_index=True)
        whole = set(passage_ids(by_fit[Fit.WHOLE]))
        may_be_whole = [left < Fit.PART or place in whole for place in passage_ids(pool)]
        return pool.assign(
            bm25=pool["_score"].fillna(0),
            chart_bm25=pool["patient"].map(charts).astype(float),
            best_fit=np.where(may_be_whole, Fit.SIDE_BY_SIDE, Fit.PART),
        ), left

    def holding(self, lookup: FullTextQuery, conditions: list[str], count: int | None = None) -> pd.DataFrame:
        """The `patient` and `key` of the passages that a lookup finds, the likeliest first."""
        count = count or self.passages.count_rows(" AND ".join(conditions)) or 1
        search = self.passages.search(lookup)
        return _run(search, [*self.current_passages, *conditions], count, ["patient", "key", "_score"])

    def notes_of(self, passages: pd.DataFrame) -> dict[int, str]:
        """The whole text of these passages' notes, by key."""
        if passages.empty:
            return {}
        condition = f"{among_patients(set(passages['patient']))} AND key IN ({listed(set(passages['key']))})"
        search = self.passages.search().where(condition).select(["key", "start", "text"])
        return whole_notes(search.limit(None).to_arrow())

    def nearest_passages(
        self, vector: Floats, conditions: list[str], count: int, columns: list[str]
    ) -> pd.DataFrame:
        search: Any = self.passages.search(vector, "vector")
        probes = math.ceil(_PROBES_OF_PARTITIONS * math.isqrt(self.passages.count_rows())) or 1
        # The rows that a narrow filter leaves lie in any partition, so probing the nearest ones misses many.
        if self.is_exhaustive or are_few(self.passages, conditions):
            search = search.bypass_vector_index()
        else:
            search = search.maximum_nprobes(0).minimum_nprobes(probes)
        return _run(search.distance_type("cosine"), conditions, count, [*columns, "_distance"])

    def _matching(
        self, question: Question, lookup: FullTextQuery | None, conditions: list[str], count: int
    ) -> pd.DataFrame:
        wanted = question.scoring
        if lookup is not None:
            wanted = BooleanQuery([(Occur.MUST, lookup), (Occur.SHOULD, wanted)])
        conditions = [*self.current_passages, *conditions]
        return _run(self.passages.search(wanted), conditions, count, [*_COLUMNS, "_score"])

    def _chart_scores(
        self, question: Question, matched: set[int], on_patients: list[str], count: int
    ) -> pd.Series:
        """The BM25 of the best charts. If a term is required, only the patients who may have it compete."""
        if question.required:
            if not matched:
                return pd.Series(dtype=float)
            on_patients = [among_patients(matched)]
        search = self.charts.search(MatchQuery(question.text, "words"))
        best = _run(search, [*self.current_charts, *on_patients], count, ["patient", "_score"])
        return best.groupby("patient")["_score"].max()


def passage_ids(passages: pd.DataFrame) -> list[tuple[int, int]]:
    """What tells each passage from the others."""
    return list(zip(passages["key"], passages["start"], strict=True))


def among_patients(patients: Iterable[int]) -> str:
    return f"patient IN ({listed(patients)})"


def _run(search: Any, conditions: list[str], count: int, columns: list[str]) -> pd.DataFrame:
    filtered = search.where(" AND ".join(conditions)) if conditions else search
    return filtered.select(columns).limit(count).to_arrow().to_pandas()
