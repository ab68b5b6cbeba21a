"""`longnote.Index`: search an index from this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, lru_cache, partial
from threading import Lock
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.commands import FOLDERS
from longnote.corpus.names import key_of
from longnote.encoders.catalog import Device
from longnote.encoders.encoder import Encoder
from longnote.errors import InputError, RedactedError, redacted
from longnote.io.locks import BusyError, exclusive
from longnote.io.storage import Location
from longnote.keywords import naming_keywords
from longnote.settings import PathLike
from longnote.tasks.search.freshness import Freshness, corpus_digest, index_summary
from longnote.tasks.search.header import Header
from longnote.tasks.search.neighbours import StoredVectors
from longnote.tasks.search.question import Question
from longnote.tasks.search.retrieval import Retriever, note_conditions
from longnote.tasks.search.rounds import Search
from longnote.tasks.search.settings import QuerySettings
from longnote.tasks.search.tables import CHARTS, PASSAGES, VECTORS, IndexTables
from longnote.tasks.search.terms import expansions

HITS = pa.schema(
    [
        ("query_id", pa.string()),
        ("rank", pa.int64()),
        ("patient_id", pa.string()),
        ("note_id", pa.string()),
        ("start", pa.int64()),
        ("end", pa.int64()),
        ("score", pa.float64()),
        ("note_date", pa.date32()),
        ("category", pa.string()),
        ("has_query_word", pa.bool_()),
        ("status", pa.string()),
        ("passage", pa.string()),
    ]
)
_QUESTIONS_KEPT = 32


@naming_keywords()
@dataclass(frozen=True, repr=False)
class Index:
    """Find patients by the words and the meaning of their notes, in the index that `longnote index` built.

    >>> hits = Index.open("run").search("young woman with aortitis", hits=10)
    """

    root: Location
    header: Header
    tables: IndexTables
    retriever: Retriever
    encoder: Encoder
    allow_stale: bool = False
    _freshness: dict[str, Freshness] = field(default_factory=dict)  # by the state of the folder
    # Neither a tokenizer nor the loading of a model is safe in two threads.
    _encoding: ClassVar[Lock] = Lock()
    _comparing: ClassVar[Lock] = Lock()

    @classmethod
    def open(
        cls,
        out: PathLike,
        *,
        model: PathLike | None = None,
        device: Device = "auto",
        allow_stale: bool = False,
    ) -> Self:
        """Open the index of an output folder. Give `model` if its model now lies elsewhere.

        If the corpus has notes that are not indexed yet, a search is refused unless `allow_stale` is given.
        """
        root = Location.parse(out)
        summary = index_summary(root)
        tables = IndexTables(root / FOLDERS["index"])
        if tables.header() is None:
            raise InputError(f"{root} holds no finished index. Run `longnote index --out {root}` first.")
        header = Header(**summary["index"])
        encoder = header.encoder(model, device, prompt=header.query_prompt)
        if encoder.recipe.checkpoint.digest != header.model_digest:
            raise InputError(
                f"The index was built with {header.model}, and {encoder.recipe.checkpoint.name} now holds other "
                "weights. Give that model as --model, or run `longnote index` again."
            )
        if not tables.has_terms():
            _upgrade(root, tables, header.language)
        retriever = Retriever(tables.open(PASSAGES), tables.open(CHARTS))
        return cls(root, header, tables, retriever, encoder, allow_stale)

    def freshness(self) -> Freshness:
        """How the index stands to the corpus now. They are compared again only when one of them has changed."""
        with self._comparing, redacted():
            state = f"{corpus_digest(self.root)} {index_summary(self.root)}"
            if state not in self._freshness:
                self._freshness.clear()
                self._freshness[state] = Freshness.of(self.root)
            return self._freshness[state]

    def search(
        self,
        query: str,
        hits: int = 10,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        category: str | Sequence[str] = (),
        where: str | Sequence[str] = (),
        patient: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """Return the columns of hits.parquet, and the `passage`, with a row for each patient, the best first.

        Plain words rank. Phrases in double quotes, OR, NOT and wildcards also filter.
        `where` names a kept column and its value, as in "ward=ICU".
        """
        settings = QuerySettings.load(
            hits=hits, since=since, until=until, category=category, where=where, patient=patient
        )
        question = self.parse(query)
        freshness = self.freshness()
        self._refuse_if_stale(freshness, settings)
        conditions = note_conditions(settings, freshness.kept_columns)
        with redacted():
            with self._encoding:
                vector = self.encoder.encode([question.text])[0]
            search = Search(self._current_retriever(freshness), question, conditions, settings.patient)
            best = search.hits(vector, settings.hits)
            if best.empty:
                return HITS.empty_table().to_pandas()
            found = best.assign(
                query_id=None,
                rank=np.arange(1, len(best) + 1),
                passage=best["text"],
                has_query_word=best["status"].notna(),
            )
            return (
                pa.Table.from_pandas(found[HITS.names], HITS, preserve_index=False)
                .replace_schema_metadata()
                .to_pandas()
            )

    def absent_words(self, query: str) -> list[str]:
        """The words and phrases that the query looks for, and that no indexed note holds."""
        question = self.parse(query)
        retriever = self._current_retriever(self.freshness())
        with redacted():
            return [str(term) for term in Search(retriever, question).absent_terms()]

    def _current_retriever(self, freshness: Freshness) -> Retriever:
        return self.retriever.without(freshness.outdated_notes, freshness.outdated_charts)

    def _refuse_if_stale(self, freshness: Freshness, settings: QuerySettings) -> None:
        advice = f"Run `longnote index --out {self.root}`"
        if freshness.notes_lacking and not self.allow_stale:
            raise InputError(
                f"{freshness.notes_lacking:,} notes are new or have changed since the index was built. "
                f"{advice}, or give --allow-stale to search without them."
            )
        columns = [condition.partition("=")[0] for condition in settings.where]
        if not freshness.has_current_labels and any(key_of(name) != "category" for name in columns):
            raise InputError(
                f"The kept columns have changed since they were indexed. {advice} to filter by them."
            )

    def with_model_of(self, earlier: "Index") -> Self:
        """The same index, with the model that an earlier version of it has loaded, if that still fits."""
        return replace(self, encoder=earlier.encoder) if earlier.header == self.header else self

    def parse(self, query: str) -> Question:
        if not isinstance(query, str):
            raise InputError("The query must be a string. Say what you look for.")
        return self._questions(query, self.retriever.passages.version)

    @cached_property
    def _questions(self) -> Callable[[str, int], Question]:
        """Kept for each version of the table, since a wildcard takes a scan of it."""
        expand = partial(expansions, passages=self.retriever.passages)
        return lru_cache(_QUESTIONS_KEPT)(
            lambda query, version: Question(query, self.header.language, expand)
        )

    @property
    def has_chart_vectors(self) -> bool:
        """False for an index of an earlier release, until `index` or `similar` has run."""
        return self.tables.has(VECTORS)

    def patients_like(self, patient_id: str, count: int = 10) -> pd.Series:
        """The scores that `longnote similar` gives the nearest patients, by id. It is empty for an unknown one."""
        return self._stored_vectors().nearest_to(patient_id, count).set_index("neighbour_id")["score"]

    def _stored_vectors(self) -> StoredVectors:
        if not self.has_chart_vectors:
            raise InputError(f"The index has no chart vectors yet. Run `longnote index --out {self.root}`.")
        return StoredVectors(self.tables, self.freshness().outdated_charts)


def _upgrade(root: Location, tables: IndexTables, language: str) -> None:
    try:
        with exclusive(root), redacted():
            tables.add_terms()
            tables.index(PASSAGES, language)
    except BusyError:
        raise BusyError(
            f"The index must be rewritten before it is searched, and another run is writing {root}. "
            "Search again when that has ended."
        ) from None
    except (InputError, OSError, RedactedError):  # Lance has no type of its own for a refused write
        raise InputError(
            "The index must be rewritten before it is searched, and that failed. "
            f"Run `longnote index --out {root}` as a user who can write there."
        ) from None
