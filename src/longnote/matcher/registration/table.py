"""Read the registration table."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from longnote.corpus.labels import read_rows_of_patients
from longnote.corpus.memory import TableInput
from longnote.corpus.settings import SourceSettings
from longnote.corpus.tables.columns import Schema
from longnote.errors import InputError, list_labels
from longnote.io.database import Database
from longnote.matcher.registration.names import Mention, NameIndex
from longnote.schema import Floats, Indices, Scores

log = logging.getLogger(__name__)

_TRAITS = ("given", "family", "name", "birth_date", "age", "sex", "mrn")
_PATIENTS = Schema(
    "given_patients", fields=("patient_id", *_TRAITS), required=("patient_id",), keeps_other_columns=True
)
_MALE = ("m", "male", "man", "homme", "masculin", "masculino", "hombre", "männlich", "м", "муж", "мужской")
_FEMALE = ("f", "female", "woman", "femme", "féminin", "femenino", "mujer", "weiblich", "ж", "жен", "женский")
_SEXES = dict.fromkeys(_MALE, 1) | dict.fromkeys(_FEMALE, -1)
_YEARS = (
    r"^>?=? ?([0-9]+(?:\.[0-9]+)?(?:[Ee]\+?0?[0-9])?)(?:,\d+|\+)?$"  # an age may be written as >89 or 90+
)


def record_key(mrn: str) -> str:
    """A record number without the signs and leading zeros in which systems differ."""
    return re.sub(r"[\W_]", "", mrn).lstrip("0").upper()


def read_patients(database: Database, where: TableInput, settings: SourceSettings) -> pd.DataFrame:
    """The table's rows, with the columns that longnote knows typed and under their own names, and then the others."""
    table = read_rows_of_patients(database, where, _PATIENTS, settings)
    if not table.present(_TRAITS):
        raise InputError(f"{where} has nothing to check notes against. Give it any of: {', '.join(_TRAITS)}.")
    table.refuse("age", f"NOT regexp_matches(age, '{_YEARS}')", "is no number of years. Correct it")
    rows = table.to_pandas(birth_date="day_written(birth_date)::TIMESTAMP")
    sex = rows["sex"].str.lower().map(_SEXES).astype(float)
    unread = rows["sex"].count() - sex.count()
    if unread > sex.count():
        raise InputError(
            f"In {where}, most values of '{table.column_of('sex')}' are not M, F, male or female. Codes such as 1 "
            "and 2 differ between systems, so write them as M and F, or remove the column."
        )
    if unread:
        log.info(
            f"In {unread:,} rows of %s, the sex is neither male nor female, so it is not checked.", where
        )
    return rows.assign(age=pd.to_numeric(rows["age"].str.extract(_YEARS)[0]), sex=sex)


@dataclass(frozen=True)
class Registration:
    """Who each patient is, with a row for each. What the table does not give is 0 or NaN."""

    patient_ids: pd.Index
    sex: Floats  # 1 is male, and -1 female
    age: Floats
    birth_day: Scores  # since 1970
    birth_key: Indices  # YYMMDD, as a note may leave out the century; -1 is none
    records: pd.Series  # the row of each record number's key
    names: NameIndex

    @classmethod
    def read(cls, database: Database, where: TableInput, settings: SourceSettings) -> Self:
        table = read_patients(database, where, settings)
        # A patient may have a row for each former name or record number. Where the rest differs, it is unknown.
        rows, patient_ids = pd.factorize(table["patient_id"])
        traits = table[["sex", "age", "birth_date"]].groupby(rows)
        agreed = traits.first().where(traits.nunique() == 1)
        born, keys = agreed["birth_date"], table["mrn"].map(record_key, na_action="ignore")
        records = pd.DataFrame({"key": keys, "row": rows}).dropna().drop_duplicates()
        return cls(
            patient_ids,
            agreed["sex"].fillna(0).to_numpy(np.float32),
            agreed["age"].to_numpy(np.float32),
            ((born - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)).to_numpy(),
            (born.dt.year % 100 * 10_000 + born.dt.month * 100 + born.dt.day).fillna(-1).to_numpy(int),
            records.drop_duplicates("key", keep=False).set_index("key")["row"],
            NameIndex.of(rows, *(table[name].fillna("") for name in ("given", "family", "name"))),
        )

    def born_on(self, keys: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.birth_key, keys))

    def could_name(self, patient: int, mention: Mention) -> bool:
        """Whether the patient has a registered name to hold against this one. A record number needs none."""
        return bool(self._has_name[patient]) if mention.words else True

    @cached_property
    def _has_name(self) -> np.ndarray:
        return (self.names.given.sum(axis=0) + self.names.family.sum(axis=0)) > 0

    def rows_of(self, patient_ids: pd.Index) -> Indices:
        """Each patient's row, or -1. A table that knows none of them is refused."""
        rows = self.patient_ids.get_indexer(patient_ids)
        if len(missing := patient_ids[rows < 0]) == len(rows):
            raise InputError(
                f"The table of --patients has none of the notes' patients, such as {list_labels(missing[:3])}. "
                "Its patient_id must be written as in the notes, with any leading zeros."
            )
        if len(missing):
            log.warning(
                f"{len(missing):,} patients, such as %s, are not in --patients.", list_labels(missing[:3])
            )
        return rows
