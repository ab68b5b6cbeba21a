"""For `erase`: take out of the index every text that the corpus no longer holds, and nothing else."""

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.erasure import Erasure
from longnote.io.outputs import published_files
from longnote.io.workspace import Workspace
from longnote.schema import normalised, vector_column, vector_matrix
from longnote.sharding import in_process
from longnote.tasks.search.changes import Change, Changes
from longnote.tasks.search.tables import CHARTS, PASSAGES, VECTORS, IndexTables, patient_number
from longnote.tasks.search.vectors import replace_vectors

_CHARTS_AT_ONCE = 64


def result_stays(workspace: Workspace, erasure: Erasure) -> bool:
    return True


def forget(workspace: Workspace, erasure: Erasure) -> None:
    """Keep only the rows of the notes that remain, in any version and any file."""
    if not published_files(workspace.output("index").folder):
        return
    remainder = erasure.remainder
    tables = IndexTables(workspace.output("index").folder)
    header = tables.header()
    if header is None:
        tables.drop()  # a killed run may have left one of them
        return
    kept = dict.fromkeys((PASSAGES, CHARTS), np.empty(0, np.int64))
    if remainder.buckets:
        changes = Changes.find(tables, remainder)
        chart_keys = changes.chart_keys()
        kept[PASSAGES] = changes.notes_up_to(Change.DATE_OR_CATEGORY)["key"].to_numpy()
        kept[CHARTS] = chart_keys.to_numpy()
        shortened = chart_keys[~chart_keys.isin(tables.keys(CHARTS))]
        for start in range(0, len(shortened), _CHARTS_AT_ONCE):
            _add_charts(tables, changes, shortened.iloc[start : start + _CHARTS_AT_ONCE])
    for name, keys in kept.items():
        tables.keep_only(name, keys, header.language)
    # The topics were learned from the erased words too, and every vector from the topics.
    if len(kept[CHARTS]):
        replace_vectors(tables, kept[CHARTS], workspace.new_scratch(), in_process)
        tables.purge(VECTORS, header.language)
    else:
        tables.drop_vectors()


def _add_charts(tables: IndexTables, changes: Changes, chart_keys: pd.Series) -> None:
    """A chart's row holds the text of all its notes, so one that has lost a note is made again from the others."""
    notes = changes.notes_up_to(Change.DATE_OR_CATEGORY)
    notes = notes[notes["patient_id"].isin(chart_keys.index)]
    block = changes.note_table.block(notes["number"].to_numpy())
    texts = block.read(changes.corpus, ["patient_id", "text"]).to_pandas()
    words = texts.groupby("patient_id")["text"].agg("\n".join)
    passages = tables.passages_of(notes, ["patient_id", "vector"])
    vectors = pd.DataFrame(vector_matrix(passages["vector"]).astype(np.float32))
    sums = vectors.groupby(passages["patient_id"].to_pandas()).sum()
    patient_ids = chart_keys.index.tolist()
    rows = {
        "key": pa.array(chart_keys),
        "patient": list(map(patient_number, patient_ids)),
        "patient_id": patient_ids,
        "words": pa.array(words.loc[patient_ids]),
        "vector": vector_column(normalised(sums.loc[patient_ids].to_numpy())),
    }
    tables.add(CHARTS, rows)
