"""Answer a query in rounds, each of which reads more passages and settles the next patients.

No round depends on how many hits were asked for, so a longer list starts with the shorter one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

import numpy as np
import pandas as pd

from longnote.schema import Floats
from longnote.tasks.search.question import Question
from longnote.tasks.search.ranking import best_passages, with_scores
from longnote.tasks.search.reading import Fit, Reading, is_mentioned, read_passage
from longnote.tasks.search.retrieval import Retriever, among_patients, passage_ids
from longnote.tasks.search.tables import patient_number
from longnote.text.query import Term, holds, terms_of, wanted_terms

# Passages of a round. After the last depth, a patient no longer waits for better ones that may be unread.
DEPTHS = (90, 360, 1440, 5760)
_READ_FOR_ABSENCE = 50
_NOTES_AT_ONCE = 2000
_STEP = 0.01  # of the score, between one fit or round and the next


@dataclass(frozen=True, repr=False)
class Search:
    retriever: Retriever
    question: Question
    on_notes: list[str] = field(default_factory=list)
    patient_ids: Sequence[str] = ()
    _readings: dict[tuple[int, int], Reading] = field(default_factory=dict)  # by a passage's key and start

    def hits(self, vector: Floats, count: int) -> pd.DataFrame:
        """The best passage of each of the first `count` patients. The scores fall from each to the next."""
        count = min(count, len(set(self.patient_ids)) or count)
        groups: list[pd.DataFrame] = []
        for group in self._groups(vector, count):
            if groups:
                excess = group["score"].iloc[0] - groups[-1]["score"].iloc[-1] + _STEP
                group["score"] -= max(excess, 0)
            groups.append(group)
            if sum(map(len, groups)) >= count:
                break
        return pd.concat(groups).head(count) if groups else pd.DataFrame()

    def absent_terms(self) -> list[Term]:
        """Those that are sure to be in no note."""
        absent = []
        for term in self.question.terms:
            found = self.retriever.holding(self.question.lookup(term), [], _READ_FOR_ABSENCE)
            if len(found) < _READ_FOR_ABSENCE and not self._mentioning(term, found):
                absent.append(term)
        return absent

    def _groups(self, vector: Floats, count: int) -> Iterator[pd.DataFrame]:
        """The patients in their order, as far as the first `count`, in groups of one round and one fit."""
        among = [among_patients(map(patient_number, self.patient_ids))] if self.patient_ids else []
        settled: set[int] = set()
        passing: set[int] = set()
        for depth in chain(DEPTHS, repeat(DEPTHS[-1])):
            others = [f"NOT {among_patients(settled)}"] if settled else []
            pool, left = self.retriever.candidates(
                self.question, vector, self.on_notes, among + others, depth
            )
            if pool.empty:
                return
            unknown = set(pool["patient"]) - passing
            passing |= self._passing(unknown)
            settled |= unknown - passing
            pool = pool[pool["patient"].isin(passing)]
            if pool.empty:
                continue
            worst = left if depth < DEPTHS[-1] else Fit.NO_WORD
            ready = self._leading(with_scores(pool, self.question, vector), worst, count)
            settled.update(ready["patient"])
            yield from (group for _, group in ready.groupby("fit"))

    def _leading(self, pool: pd.DataFrame, worst: Fit, count: int) -> pd.DataFrame:
        """The best passages of the first `count` patients, down to the `worst` fit.

        An unread passage stands in with the best fit that it could have, so only those that might lead are read.
        """
        places = passage_ids(pool)
        hopes = [Reading(fit, None) for fit in pool["best_fit"]]
        patients_to_read = count
        while True:
            readings = pd.DataFrame(list(map(self._readings.get, places, hopes)), pool.index)
            best = best_passages(pool.join(readings))
            best = best[best["fit"] <= worst]
            unread = pool[[place not in self._readings for place in places]]
            if not unread["patient"].isin(best["patient"].head(count)).any():
                return best.head(count)
            self._read(unread[unread["patient"].isin(best["patient"].head(patients_to_read))])
            patients_to_read *= 2

    def _read(self, passages: pd.DataFrame) -> None:
        notes = self.retriever.notes_of(passages)
        for key, start, end in zip(passages["key"], passages["start"], passages["end"], strict=True):
            self._readings[key, start] = read_passage(self.question, notes.get(key, ""), start, end)

    def _passing(self, patients: set[int]) -> set[int]:
        """Those whose notes meet the query's filter. Its terms may lie in different notes.

        A patient is excluded only for what a note states, so "NOT fever" keeps one who has "no fever".
        """
        condition = self.question.filter
        if condition is None or not patients:
            return patients
        numbers = np.array(sorted(patients))
        wanted = wanted_terms(condition)
        has = {}
        for term in terms_of(condition):
            found = self.retriever.holding(
                self.question.lookup(term), [among_patients(patients), *self.on_notes]
            )
            has[term] = np.isin(numbers, list(self._mentioning(term, found, must_state=term not in wanted)))
        return set(numbers[holds(condition, has.__getitem__)].tolist())

    def _mentioning(self, term: Term, passages: pd.DataFrame, must_state: bool = False) -> set[int]:
        """The patients whose notes, among those of these passages, mention a term. One note settles most."""
        patients: set[int] = set()
        unread = passages.drop_duplicates("key")
        batch = unread.drop_duplicates("patient").head(_NOTES_AT_ONCE)
        while len(batch):
            notes = self.retriever.notes_of(batch)
            for patient, key in zip(batch["patient"], batch["key"], strict=True):
                if patient not in patients and is_mentioned(
                    self.question, term, notes.get(key, ""), must_state
                ):
                    patients.add(patient)
            unread = unread[~unread["key"].isin(batch["key"]) & ~unread["patient"].isin(patients)]
            batch = unread.head(_NOTES_AT_ONCE)
        return patients
