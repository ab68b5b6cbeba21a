"""The examples that `predict` is asked to score."""

import pandas as pd

from longnote.corpus.examples.table import KEYS, read_examples, refuse_unused_dates
from longnote.corpus.names import find
from longnote.corpus.parts import Corpus
from longnote.errors import InputError, list_labels
from longnote.io.database import Database
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.labels.follow_up import as_status
from longnote.tasks.outcome.labels.table import one_row_an_example
from longnote.tasks.outcome.settings import PredictSettings

KNOWN_LABEL = "(label)"


def rows_to_score(
    database: Database, corpus: Corpus, settings: PredictSettings, outcome: str, coding: CovariateCoding
) -> pd.DataFrame:
    """For `predict`: the keys, the covariates, and as `KNOWN_LABEL` the outcome's binary label if the table has it."""
    if settings.examples is None:
        table = pd.DataFrame({"patient_id": list(corpus.patient_ids())})
        table = table.assign(encounter_id=None, prediction_time=pd.NaT)
    else:
        table = read_examples(database, settings.examples, settings, corpus)
        unused = [name for name in table.columns[len(KEYS) :] if not find([name], coding.rules)]
        refuse_unused_dates(table, unused, corpus, settings)
    covariates = {name: find(table, [name]) for name in coding.rules}
    missing = [name for name, found in covariates.items() if found is None]
    if missing:
        raise InputError(
            f"The model needs the covariates {list_labels(missing)}. Give them in --examples, beside patient_id."
        )
    wanted = table[KEYS.names].copy()
    for name, found in covariates.items():
        wanted[name] = coding.read_new(table[found].rename(name))
    label = find(table, [outcome])
    wanted[KNOWN_LABEL] = as_status(table[label]) if label else float("nan")
    return one_row_an_example(wanted, list(covariates), [KNOWN_LABEL])
