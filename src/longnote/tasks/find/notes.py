"""Choose the notes to look in, without reading their text.

An example is what gets a 1 or a 0: a patient, or a row of --examples. Each function here returns the examples, and
leaves in the database the table `chosen`, of notes, and the view `uses`, which pairs an `example` with a `note_id`.
"""

from functools import reduce

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longnote.corpus.examples.matching import examples_with_notes, match_notes
from longnote.corpus.examples.table import KEYS, create_examples, read_examples, refuse_unused_dates
from longnote.corpus.filters import FilterSettings, label_key, note_days
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import CutOffSettings
from longnote.errors import InputError, list_labels
from longnote.io.database import Database

_CHOSEN = ["note_id", "patient_id", "bucket", "position"]


def whole_charts(database: Database, corpus: Corpus, filters: FilterSettings) -> pd.DataFrame:
    """Every patient of the corpus, in order of their ids."""
    _choose(database, corpus, filters)
    patients = pd.DataFrame({"patient_id": sorted(corpus.patient_ids())}, dtype="str")
    database.from_df(patients.reset_index(names="example")).create("examples")
    database.execute(
        "CREATE VIEW uses AS SELECT example, note_id FROM examples JOIN chosen USING (patient_id)"
    )
    return patients


def charts_as_known(
    database: Database, corpus: Corpus, filters: FilterSettings, settings: CutOffSettings
) -> pd.DataFrame:
    """The rows of --examples, in their order and with all their columns."""
    assert settings.examples is not None
    rows = read_examples(database, settings.examples, settings, corpus)
    refuse_unused_dates(rows, rows.columns[len(KEYS) :], corpus, settings)
    create_examples(database, rows)
    match_notes(database, corpus, lookback_days=settings.lookback_days)
    _choose(database, corpus, filters)
    database.execute(f"""
        CREATE VIEW usable AS SELECT example, note_id FROM {examples_with_notes(settings.lookback_days)};
        CREATE OR REPLACE TABLE chosen AS FROM chosen SEMI JOIN usable USING (note_id);
        CREATE VIEW uses AS FROM usable SEMI JOIN chosen USING (note_id)
    """)
    return rows.drop(columns=[name for name in KEYS.names if rows[name].isna().all()])


def _choose(database: Database, corpus: Corpus, filters: FilterSettings) -> None:
    labels = {
        name: _as_written(corpus, name, wanted)
        for name, wanted in filters.wanted_labels(corpus.kept_columns).items()
    }
    if filters.patient:
        labels["patient_id"] = list(filters.patient)

    def chosen_of(batch: pa.RecordBatch) -> pa.RecordBatch:
        days = note_days(batch)
        conditions = [pc.invert(batch["is_error"].fill_null(False))]
        conditions += [pc.is_in(batch[name], pa.array(values)) for name, values in labels.items()]
        if filters.since:
            conditions.append(pc.greater_equal(days, filters.since))
        if filters.until:
            conditions.append(pc.less_equal(days, filters.until))
        return batch.select(_CHOSEN).append_column("note_date", days).filter(reduce(pc.and_, conditions))

    notes = corpus.scan(list({"note_id", "patient_id", "charttime", "chartdate", "is_error", *labels}))
    schema = pa.schema([*map(notes.schema.field, _CHOSEN), ("note_date", pa.date32())])
    database.from_arrow(pa.RecordBatchReader.from_batches(schema, map(chosen_of, notes))).create("chosen")


def _as_written(corpus: Corpus, column: str, wanted: list[str]) -> list[str]:
    """The corpus's spellings of these values. One that is misspelt among several would silently lose its patients."""
    present = sorted(corpus.distinct(column))
    known = set(map(label_key, present))
    missing = [value for value in wanted if label_key(value) not in known]
    if missing:
        raise InputError(
            f"No note has the {list_labels([column])} '{list_labels(missing[:1])}'. "
            f"They have: {list_labels(present) or 'none'}."
        )
    keys = set(map(label_key, wanted))
    return [value for value in present if label_key(value) in keys]
