"""`longnote.Index`: search an index from this process."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from threading import Lock
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.commands import FOLDERS
from longnote.encoders.catalog import Device
from longnote.encoders.encoder import Encoder
from longnote.errors import InputError, redacted
from longnote.io.outputs import read_summary
from longnote.io.storage import Location
from longnote.matcher.semantic import unit
from longnote.schema import Floats, vector_matrix
from longnote.settings import PathLike
from longnote.tasks.search.header import Header
from longnote.tasks.search.query import Query
from longnote.tasks.search.ranking import best_passages
from longnote.tasks.search.retrieval import Retriever, note_conditions
from longnote.tasks.search.settings import QuerySettings
from longnote.tasks.search.tables import CHARTS, PASSAGES, IndexTables, listed, patient_number

log = logging.getLogger(__name__)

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
        ("passage", pa.string()),
    ]
)
_SAMPLE, _NEAR = 2000, 200  # of the patients


@dataclass(frozen=True, repr=False)
class Index:
    """Find patients by the words and the meaning of their notes, in the index that `longnote index` built.

    >>> hits = Index.open("run").search("young woman with aortitis", hits=10)
    """

    header: Header
    kept_columns: list[str]
    corpus_digest: str
    retriever: Retriever
    encoder: Encoder
    # Neither a tokenizer nor the loading of a model is safe in two threads.
    _encoding: ClassVar[Lock] = Lock()

    @classmethod
    def open(cls, out: PathLike, *, model: PathLike | None = None, device: Device = "auto") -> Self:
        """Open the index of an output folder. Give `model` if its model now lies elsewhere."""
        root = Location.parse(out)
        tables = IndexTables(root / FOLDERS["index"])
        if (summary := read_summary(tables.folder)) is None or tables.header() is None:
            raise InputError(f"{root} holds no finished index. Run `longnote index --out {root}` first.")
        if summary["corpus_digest"] != (read_summary(root / FOLDERS["ingest"]) or {}).get("digest"):
            log.warning("The corpus has changed since it was indexed. Run `longnote index` to catch up.")
        header = Header(**summary["index"])
        encoder = Encoder(
            model or header.model, encoder="native", prompt=header.query_prompt, device=device, cache_mb=0
        )
        if encoder.recipe.checkpoint.digest != header.model_digest:
            raise InputError(
                f"The index was built with {header.model}, and {encoder.recipe.checkpoint.name} now holds other "
                "weights. Give that model as --model, or run `longnote index` again."
            )
        retriever = Retriever(tables.open(PASSAGES), tables.open(CHARTS))
        return cls(header, summary["kept_columns"], summary["corpus_digest"], retriever, encoder)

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

        A phrase in double quotes must occur. `where` names a kept column and its value, as in "ward=ICU".
        """
        settings = QuerySettings.load(
            hits=hits, since=since, until=until, category=category, where=where, patient=patient
        )
        if not isinstance(query, str) or not any(map(str.isalnum, query)):
            raise InputError("The query holds no word. Say what you look for.")
        parsed, conditions = self.parse(query), note_conditions(settings, self.kept_columns)
        with redacted():
            with self._encoding:
                vector = self.encoder.encode([parsed.text])[0]
            pool = self.retriever.candidates(parsed, vector, conditions, settings.patient, settings.hits)
            if pool.empty:
                return HITS.empty_table().to_pandas()
            best = best_passages(pool, parsed, vector).head(settings.hits)
            wanted = set(parsed.stems(parsed.text))
            has_word = [
                bool(parsed.phrases) or not wanted.isdisjoint(parsed.stems(text)) for text in best["text"]
            ]
            found = best.assign(
                query_id=None, rank=np.arange(1, len(best) + 1), passage=best["text"], has_query_word=has_word
            )
            return (
                pa.Table.from_pandas(found[HITS.names], HITS, preserve_index=False)
                .replace_schema_metadata()
                .to_pandas()
            )

    def with_model_of(self, earlier: "Index") -> Self:
        """The same index, with the model that an earlier version of it has loaded, if that still fits."""
        return replace(self, encoder=earlier.encoder) if earlier.header == self.header else self

    def parse(self, query: str) -> Query:
        return Query(query, self.header.language)

    def patients_like(self, patient_id: str, count: int = 10) -> pd.Series:
        """The cosines of the nearest other patients' mean passages, by patient id. It is empty for an unknown one."""
        if not len(own := self._chart_vectors([patient_id])[1]):
            return pd.Series(dtype=float)
        others = [f"patient != {patient_number(patient_id)}"]
        near = self.retriever.nearest(
            self.retriever.charts, own[0], others, max(count, _NEAR), ["patient_id"]
        )
        ids, vectors = self.patient_vectors(near["patient_id"].tolist())
        return pd.Series(vectors @ unit(own[0] - self._centre), ids).nlargest(count)

    def patient_vectors(self, patient_ids: Sequence[str] | None = None) -> tuple[list[str], Floats]:
        """The ids and centred unit vectors of these patients, or of a random sample of up to 2,000."""
        ids, vectors = self._chart_vectors(patient_ids)
        return ids, unit(vectors - self._centre)

    @cached_property
    def _centre(self) -> Floats:
        """What all charts share, which would make any two look alike."""
        return self._chart_vectors(None)[1].mean(axis=0)

    def _chart_vectors(self, patient_ids: Sequence[str] | None) -> tuple[list[str], Floats]:
        charts = self.retriever.charts
        if patient_ids is None:
            numbers = np.sort(charts.search().select(["patient"]).limit(None).to_arrow()["patient"])[
                :_SAMPLE
            ].tolist()
        else:
            numbers = list(map(patient_number, patient_ids))
        search = (
            charts.search().where(f"patient IN ({listed(numbers) or -1})").select(["patient_id", "vector"])
        )
        found = search.limit(None).to_arrow().sort_by("patient_id")
        return found["patient_id"].to_pylist(), vector_matrix(found["vector"]).astype(np.float32)
