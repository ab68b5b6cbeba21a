"""Fetch the passages that may answer a query: by their words, by their meaning, and by their whole chart's words."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from longnote.corpus.filters import FilterSettings
from longnote.io.lance import BooleanQuery, FullTextQuery, MatchQuery, Occur, PhraseQuery, Table
from longnote.schema import Floats
from longnote.tasks.search.query import Query
from longnote.tasks.search.tables import are_few, label_number, listed, not_keys, patient_number

_COLUMNS = ["patient", "patient_id", "note_id", "start", "end", "note_date", "category", "text", "vector"]
_FEWEST_PATIENTS, _PASSAGES_A_PATIENT = 30, 3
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
        self, query: Query, vector: Floats, on_notes: list[str], patients: Sequence[str], count: int
    ) -> pd.DataFrame:
        """Passages of at least `count` patients, if so many match, with their own `bm25` and their chart's."""
        among = [_among(map(patient_number, patients))] if patients else []
        wanted, found, seen = min(count, len(patients) or count), list[pd.DataFrame](), set[int]()
        depth = max(count, _FEWEST_PATIENTS)
        # One chart with copied text can fill a whole round, so the next leaves out those who were seen.
        while True:
            others = [f"NOT {_among(seen)}"] if seen else []
            pool = self._round(query, vector, on_notes, among + others, depth)
            seen.update(pool["patient"])
            found.append(self._with_every_phrase(query, pool, on_notes))
            if pool.empty or sum(part["patient"].nunique() for part in found) >= wanted:
                return pd.concat(found, ignore_index=True)
            depth *= 2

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

    def _round(
        self, query: Query, vector: Floats, on_notes: list[str], on_patients: list[str], depth: int
    ) -> pd.DataFrame:
        found = [self._matching(query, on_notes + on_patients, _PASSAGES_A_PATIENT * depth)]
        charts = pd.Series(dtype=float)
        if not query.phrases:
            conditions = [*self.current_passages, *on_notes, *on_patients]
            found.append(self.nearest_passages(vector, conditions, depth, _COLUMNS))
            if not on_notes:  # or notes that the filters leave out would count
                search = self.charts.search(MatchQuery(query.text, "words"))
                best = _run(search, [*self.current_charts, *on_patients], depth, ["patient", "_score"])
                charts = best.groupby("patient")["_score"].max()
            if lacking := {*charts.index, *found[1]["patient"]} - set(found[0]["patient"]):
                found.insert(
                    1, self._matching(query, [*on_notes, _among(lacking)], _PASSAGES_A_PATIENT * len(lacking))
                )
        pool = pd.concat(found).drop_duplicates(["note_id", "start"]).rename(columns={"_score": "bm25"})
        return pool.assign(bm25=pool["bm25"].fillna(0), chart_bm25=pool["patient"].map(charts).astype(float))

    def _matching(self, query: Query, conditions: list[str], count: int) -> pd.DataFrame:
        wanted: FullTextQuery = MatchQuery(query.text, "words")
        if query.phrases:
            any_phrase = BooleanQuery(
                [(Occur.SHOULD, PhraseQuery(phrase, "text")) for phrase in query.phrases]
            )
            wanted = BooleanQuery([(Occur.MUST, any_phrase), (Occur.SHOULD, wanted)])
        conditions = [*self.current_passages, *conditions]
        return _run(self.passages.search(wanted), conditions, count, [*_COLUMNS, "_score"])

    def _with_every_phrase(self, query: Query, pool: pd.DataFrame, on_notes: list[str]) -> pd.DataFrame:
        """Several phrases may lie in different notes of a patient."""
        for phrase in query.phrases if len(query.phrases) > 1 else ():
            if not pool.empty:
                search, conditions = (
                    self.passages.search(PhraseQuery(phrase, "text")),
                    [_among(set(pool["patient"]))],
                )
                holding = _run(
                    search,
                    [*self.current_passages, *on_notes, *conditions],
                    self.passages.count_rows(conditions[0]),
                    ["patient", "_score"],
                )
                pool = pool[pool["patient"].isin(holding["patient"])]
        return pool


def _among(patients: Iterable[int]) -> str:
    return f"patient IN ({listed(patients)})"


def _run(search: Any, conditions: list[str], count: int, columns: list[str]) -> pd.DataFrame:
    filtered = search.where(" AND ".join(conditions)) if conditions else search
    return filtered.select(columns).limit(count).to_arrow().to_pandas()
