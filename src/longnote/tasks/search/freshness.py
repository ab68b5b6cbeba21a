"""Keep a search true to the corpus, which may have changed since it was indexed."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from longnote.commands import FOLDERS
from longnote.corpus.parts import Corpus
from longnote.errors import InputError
from longnote.io.outputs import Summary, read_summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.tasks.search.changes import Change, Changes
from longnote.tasks.search.tables import CHARTS, IndexTables

_MOST_OUTDATED = 20_000  # notes; every query must list their keys


@dataclass(frozen=True)
class Freshness:
    """Which rows of the index a search must pass over, and what it cannot find."""

    corpus_digest: str
    kept_columns: list[str]
    outdated_notes: list[int] = field(default_factory=list)  # their keys
    outdated_charts: list[int] = field(default_factory=list)
    notes_lacking: int = 0
    has_current_labels: bool = True  # whether the kept columns can be filtered by

    @classmethod
    def of(cls, root: Location) -> Self:
        summary = index_summary(root)
        corpus = Corpus.open(root / FOLDERS["ingest"])
        if corpus is None:
            raise InputError(
                f"{root} holds no corpus to check the index against. Give NOTES to `longnote index`."
            )
        digest = corpus_digest(root)
        is_finished = Records(root).last_run("index") is None
        if is_finished and digest == summary["corpus_digest"]:
            return cls(digest, summary["kept_columns"])
        if not corpus.buckets:
            raise InputError(f"The corpus in {root} has no notes left. Give NOTES to `longnote index`.")

        tables = IndexTables(root / FOLDERS["index"])
        changes = Changes.find(tables, corpus)
        outdated_notes = changes.keys_from(Change.DATE_OR_CATEGORY)
        if len(outdated_notes) > _MOST_OUTDATED:
            raise InputError(
                f"{len(outdated_notes):,} notes have changed or gone since they were indexed. "
                f"Run `longnote index --out {root}`."
            )
        return cls(
            digest,
            summary["kept_columns"],
            outdated_notes.tolist(),
            np.setdiff1d(tables.keys(CHARTS), changes.chart_keys()).tolist(),
            changes.count_lacking(indexed_categories(summary)),
            not changes.indexed["change"].eq(Change.KEPT_COLUMNS).any(),
        )


def index_summary(root: Location) -> Summary:
    summary = read_summary(root / FOLDERS["index"])
    if summary is None:
        raise InputError(f"{root} holds no finished index. Run `longnote index --out {root}` first.")
    return summary


def corpus_digest(root: Location) -> str:
    return (read_summary(root / FOLDERS["ingest"]) or {}).get("digest", "")


def indexed_categories(summary: Summary) -> list[str]:
    """The categories that the index is meant to hold. The list is empty if it holds all."""
    if "categories" in summary:
        return summary["categories"]
    settings = summary["settings"]  # of a release that did not list them
    return settings["category"] if settings["notes"] is None else []
