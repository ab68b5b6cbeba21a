"""From mentions to cohorts: which examples match a query, and what became of the others who mention it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longnote.io.database import Database, literal, scalar
from longnote.text.query import Node, Term, holds, wanted_terms
from longnote.text.status import Status

Mask = NDArray[np.bool_]

_FORMS_SHOWN = 12


class Cohort(NamedTuple):
    """Each mask has a value for each example. No example is in two of them."""

    matching: Mask
    excluded: Mask  # would match but for a NOT
    only_denied: Mask  # would match if negated mentions counted
    only_uncounted: Mask  # would match if every mention counted

    def counts(self) -> dict[str, int]:
        """How many examples each part holds."""
        return {name: int(mask.sum()) for name, mask in self._asdict().items()}


class Forms(NamedTuple):
    counts: dict[str, int]  # of the mentions of the most frequent
    others: int  # the number of further forms

    def __str__(self) -> str:
        listed = ", ".join(f"{form} ({count:,})" for form, count in self.counts.items())
        return f"{listed} and {self.others:,} more" if self.others else listed or "none in these notes"


@dataclass(frozen=True)
class Cohorts:
    """Answers queries from the database's `mentions` and `uses`."""

    database: Database
    examples: int
    terms: Sequence[Term]  # as `mentions` numbers them
    counted: Collection[str]

    @cached_property
    def has_notes(self) -> Mask:
        """Without a note to look in, an example matches nothing, not even a query that only excludes."""
        return self._mask("FROM uses")

    def of(self, query: Node) -> Cohort:
        wanted = wanted_terms(query)
        mentioning = cache(self._mentioning)
        counted = partial(mentioning, statuses=frozenset(self.counted))

        def if_counting(statuses: Collection[str]) -> Mask:
            also = partial(mentioning, statuses=frozenset([*self.counted, *statuses]))
            return holds(query, lambda term: also(term) if term in wanted else counted(term))

        matching = holds(query, counted) & self.has_notes
        others = self.has_notes & ~matching
        excluded = others & holds(query, lambda term: counted(term) & (term in wanted))
        only_denied = others & ~excluded & if_counting([Status.NEGATED])
        only_uncounted = others & ~excluded & ~only_denied & if_counting(list(Status))
        return Cohort(matching, excluded, only_denied, only_uncounted)

    def mentions_of(self, examples: Mask, query: Node, statuses: Collection[str]) -> str:
        """SQL for these examples' mentions of what the query asks for. It holds until the next call."""
        self.database.register("members", pd.DataFrame({"example": np.flatnonzero(examples)}))
        condition = self._are(wanted_terms(query), statuses)
        return f"FROM mentions JOIN uses USING (note_id) JOIN members USING (example) WHERE {condition}"

    def count_notes(self, examples: Mask, query: Node, statuses: Collection[str]) -> int:
        return scalar(
            self.database, f"SELECT count(DISTINCT note_id) {self.mentions_of(examples, query, statuses)}"
        )

    def forms(self, term: Term) -> Forms:
        """How the notes write a term, whatever its status. Forms that differ only in case are one."""
        rows = self.database.execute(f"""
            SELECT max(form) AS written, count(*) AS times, count(*) OVER () FROM mentions
            WHERE {self._are([term], list(Status))}
            GROUP BY lower(form) ORDER BY times DESC, written LIMIT {_FORMS_SHOWN}
        """).fetchall()
        return Forms({form: times for form, times, _ in rows}, rows[0][2] - len(rows) if rows else 0)

    def _mentioning(self, term: Term, statuses: Collection[str]) -> Mask:
        return self._mask(f"FROM mentions JOIN uses USING (note_id) WHERE {self._are([term], statuses)}")

    def _are(self, terms: Sequence[Term], statuses: Collection[str]) -> str:
        is_term = f"term IN {[self.terms.index(term) for term in terms]}"
        if set(statuses) == set(Status):  # then a mention needs none
            return is_term
        return f"{is_term} AND status IN ({', '.join(map(literal, statuses))})"

    def _mask(self, rows: str) -> Mask:
        mask = np.zeros(self.examples, bool)
        mask[self.database.sql(f"SELECT DISTINCT example {rows}").to_arrow_table()["example"].to_numpy()] = (
            True
        )
        return mask
