"""Read the registration table."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.checks import why_not_a_date
from longnote.corpus.memory import MemoryTable, TableInput
from longnote.corpus.names import PATIENT_NAMES, find
from longnote.corpus.settings import SourceSettings
from longnote.corpus.small_tables import read_small_tables
from longnote.errors import InputError, list_labels
from longnote.io.database import Database
from longnote.matcher.registration.names import Mention, NameIndex
from longnote.schema import Floats, Indices, Scores

log = logging.getLogger(__name__)

_COLUMNS = {
    "given": ("given", "given_name", "first_name", "pat_first_name", "first", "forename"),
    "family": ("family", "family_name", "last_name", "pat_last_name", "last", "surname"),
    "name": ("name", "patient_name", "pat_name", "full_name"),
    "birth_date": ("birth_date", "date_of_birth", "dob", "birth_datetime"),
    "age": ("age",),
    "sex": ("sex", "gender"),
    "mrn": ("mrn", "pat_mrn_id", "patient_mrn", "medical_record_number"),
}
_SEXES = dict.fromkeys(("m", "male", "man", "homme", "masculin", "м", "муж", "мужской"), 1) | dict.fromkeys(
    ("f", "female", "woman", "femme", "féminin", "ж", "жен", "женский"), -1
)


def record_key(mrn: str) -> str:
    """A record number without the signs and leading zeros in which systems differ."""
    return re.sub(r"[\W_]", "", mrn).lstrip("0").upper()


def read_patients(database: Database, where: TableInput, settings: SourceSettings) -> pd.DataFrame:
    """The table's rows, with the columns that longnote knows typed and under their own names, and then the others."""
    id_names = (*filter(None, [settings.patient_id_column]), *PATIENT_NAMES)
    files = read_small_tables(database, where, settings, id_names)
    tables = [table for path, rows in files if len(table := _typed(database, path, rows, id_names, settings))]
    if not tables:
        raise InputError(f"{where} has no rows: it is empty, or a header alone. Export it again.")
    return pd.concat(tables, ignore_index=True)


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


def _typed(
    database: Database,
    path: Path | MemoryTable,
    rows: pd.DataFrame,
    id_names: tuple[str, ...],
    settings: SourceSettings,
) -> pd.DataFrame:
    found = {
        field: find(rows.columns, names) for field, names in ({"patient_id": id_names} | _COLUMNS).items()
    }
    if found["patient_id"] is None:
        raise InputError(f"{path} has no column 'patient_id'. Its first row must name the columns.")
    if not any(found[field] for field in _COLUMNS):
        raise InputError(f"{path} has nothing to check notes against. Give it any of: {', '.join(_COLUMNS)}.")
    written = pa.table(
        {
            field: pa.array(rows[name] if name else [None] * len(rows), pa.string())
            for field, name in found.items()
        }
    )
    values = "* REPLACE (stated(birth_date) AS birth_date, stated(age) AS age, stated(mrn) AS mrn)"
    typed = database.from_arrow(written).project(f"{values}, day_written(birth_date)::TIMESTAMP AS born")
    table = typed.to_arrow_table().to_pandas().dropna(how="all")
    if (nameless := table["patient_id"].isna()).any():
        raise InputError(
            f"In {path}, row {nameless.idxmax() + 1}, there is no patient id. Fill it in, or remove the row."
        )
    if len(unread := table["birth_date"][table["born"].isna()].dropna()):
        fault = why_not_a_date(unread.iloc[0], settings)
        raise InputError(f"In {path}, row {unread.index[0] + 1}, the birth_date {fault}.")
    # An age may be written as >89 or 90+.
    age = pd.to_numeric(table["age"].str.extract(r"^>?=? ?([0-9]+(?:\.[0-9]+)?)(?:,\d+|\+)?$")[0])
    if (unread_age := table["age"].notna() & age.isna()).any():
        raise InputError(
            f"In {path}, row {unread_age.idxmax() + 1}, the age is no number of years. Correct it."
        )
    sex = table["sex"].str.lower().map(_SEXES).astype(float)
    if unread_sexes := table["sex"].count() - sex.count():
        log.warning(
            f"In {unread_sexes:,} rows of %s, the sex is not M, F, male or female. It is not checked.", path
        )
    known = table.assign(birth_date=table["born"], age=age, sex=sex).drop(columns="born")
    return known.join(rows.drop(columns=[*filter(None, found.values()), *known], errors="ignore"))
