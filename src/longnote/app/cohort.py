"""The patients who match a query, as `longnote find` counts them, each with the mentions that put them there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from longnote.corpus.filters import FilterSettings
from longnote.corpus.parts import Corpus
from longnote.io.database import open_database
from longnote.io.storage import memory_folder
from longnote.tasks.find.cohorts import Cohorts, Forms
from longnote.tasks.find.language import Language
from longnote.tasks.find.notes import whole_charts
from longnote.tasks.find.scanning import Scanner, collect_mentions
from longnote.text.query import And, Node, Term, terms_of
from longnote.text.status import sentence_around

_MENTIONS_AT_ONCE = 64  # the notes beside each are read with it


@dataclass(frozen=True)
class FoundPatients:
    """It holds places in the notes. Their sentences are read when they are shown."""

    corpus: Corpus
    patients: pd.DataFrame  # patient_id, and the number of their `notes` with a counted mention
    mentions: (
        pd.DataFrame
    )  # each patient's plainest and earliest of each term, or all if the filters name them
    searched: int  # patients
    counts: dict[str, int]  # of each part of the `Cohort`
    forms: dict[str, Forms]

    @classmethod
    def of(
        cls, corpus: Corpus, query: Node, filters: FilterSettings, counted: Sequence[str], language: Language
    ) -> Self:
        terms = terms_of(query)
        required = [part for part in query.parts if isinstance(part, Term)] if isinstance(query, And) else []
        with memory_folder() as scratch, open_database(scratch) as database:
            everyone = whole_charts(database, corpus, filters)
            collect_mentions(database, Scanner(corpus, terms, language, required))
            cohorts = Cohorts(database, len(everyone), terms, counted)
            cohort = cohorts.of(query)
            counting = cohorts.mentions_of(cohort.matching, query, counted)
            order = "status = 'affirmed' DESC, position, start"
            first_only = f"QUALIFY row_number() OVER (PARTITION BY example, term ORDER BY {order}) = 1"
            mentions = database.sql(f"""
                SELECT patient_id, note_id, note_date::VARCHAR AS note_date, status, bucket, position, start, "end"
                {counting} {"" if filters.patient else first_only} ORDER BY example, {order}
            """).df()
            notes = database.sql(
                f"SELECT example, count(DISTINCT note_id) AS notes {counting} GROUP BY 1"
            ).df()
            patients = everyone[cohort.matching].join(notes.set_index("example")).fillna({"notes": 0})
            return cls(
                corpus,
                patients.astype({"notes": int}),
                mentions,
                searched=int(cohorts.has_notes.sum()),
                counts=cohort.counts(),
                # With `required`, only the charts that may hold all the words were read.
                forms={} if required else {str(term): cohorts.forms(term) for term in terms},
            )

    def sentences(self, patient_ids: pd.Series) -> pd.DataFrame:
        """These patients' mentions, each with its `sentence`. A sentence that has several is listed once."""
        mentions = self.mentions[self.mentions["patient_id"].isin(patient_ids)]
        sentences = pd.Series(dict(self._read_sentences(mentions)), dtype="str")
        return mentions.assign(sentence=sentences).drop_duplicates(["note_id", "sentence"])

    def table(self, with_sentences: bool) -> pd.DataFrame:
        """A row for each patient, with the note of their first mention."""
        first = self.mentions.drop_duplicates("patient_id")[["patient_id", "note_id", "note_date", "status"]]
        table = self.patients.merge(first, how="left")
        if with_sentences:
            sentences = self.sentences(table["patient_id"]).groupby("patient_id")["sentence"].agg(" | ".join)
            table["sentence"] = table["patient_id"].map(sentences)
        return table

    def _read_sentences(self, mentions: pd.DataFrame) -> Iterator[tuple[int, str]]:
        for bucket, rows in mentions.groupby("bucket"):
            for first in range(0, len(rows), _MENTIONS_AT_ONCE):
                some = rows.iloc[first : first + _MENTIONS_AT_ONCE]
                texts = self.corpus.texts(bucket, some["position"].to_numpy())["text"].to_pylist()
                for mention, text in zip(some.itertuples(), texts, strict=True):
                    start, end = sentence_around(text, mention.start, mention.end)
                    yield mention.Index, " ".join(text[start:end].split())
