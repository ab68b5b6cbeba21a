"""Who the patients are: what the pages call them, and whom a typed name or number means."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
import regex

from longnote.matcher.registration.table import record_key
from longnote.text.words import fold

_NAME_WORD = regex.compile(r"[\w\p{M}]+")
_OR = " / "


@dataclass(frozen=True)
class People:
    """The patients of a folder."""

    # A row for each registered patient, by id. `name` and `mrn` hold all of theirs, as no row says that it is
    # the current one. The other columns are missing where their rows differ.
    registered: pd.DataFrame
    aliases: pd.DataFrame  # patient_id, name and mrn, of each row of the registration table
    ids: pd.Index  # also of those who are not registered
    lacks_table: bool  # the audit had one, which cannot be read from here

    @classmethod
    def of(cls, rows: pd.DataFrame | None, with_notes: Iterable[str]) -> Self:
        """`rows` are those of `read_patients`."""
        table = pd.DataFrame() if rows is None else rows
        text = table.reindex(columns=["patient_id", "name", "given", "family", "mrn"]).astype("str")
        whole = (text["given"].fillna("") + " " + text["family"].fillna("")).str.strip()
        aliases = text[["patient_id", "mrn"]].assign(name=text["name"].fillna(whole.mask(whole == "")))
        others = table.drop(columns=list(text), errors="ignore").groupby(text["patient_id"])
        agreed = others.first().where(others.nunique() == 1)
        registered = agreed.assign(name=_all_of(aliases, "name"), mrn=_all_of(aliases, "mrn"))
        return cls(registered, aliases, registered.index.union(pd.Index(with_notes, "str")), rows is None)

    def known(self, patient_id: str) -> dict[str, Any]:
        """What the registration says of a patient."""
        if patient_id not in self.registered.index:
            return {}
        return self.registered.loc[patient_id].dropna().to_dict()

    def name(self, patient_id: str) -> str:
        return self.known(patient_id).get("name") or f"Patient {patient_id}"

    def details(self, patient_id: str) -> list[str]:
        """What tells a patient from a namesake, in words."""
        known = self.known(patient_id)
        details = [
            f"record {known['mrn']}" if "mrn" in known else None,
            {1: "male", -1: "female"}.get(known.get("sex", 0)),
            f"born {known['birth_date']:%Y-%m-%d}" if "birth_date" in known else None,
            f"age {known['age']:g}" if "age" in known else None,
        ]
        return [detail for detail in details if detail]

    def label(self, patient_id: str) -> str:
        """Text for a field, which `called` takes for this patient alone."""
        return self._labels.get(patient_id, f"Patient {patient_id}")

    def called(self, typed: str, *, in_part: bool = False) -> list[str]:
        """Those who have this label, or else this id or record number, or else a name with all these words.

        With `in_part`, the beginning of each word is enough.
        """
        typed = typed.strip()
        labelled = self._labels.index[self._labels == typed].tolist()
        if labelled:
            return labelled
        if typed.startswith("Patient ") and typed.removeprefix("Patient ") in self.ids:
            return [typed.removeprefix("Patient ")]
        # One patient's id may be another's record number.
        found = [typed] if typed in self.ids else []
        if record_key(typed):
            found += self.aliases["patient_id"][self._record_keys == record_key(typed)].tolist()
        if not found and _spelled(typed):
            fits = [
                self._spelled_names.str.contains(f" {word}" if in_part else f" {word} ", regex=False)
                for word in _spelled(typed)
            ]
            found = (
                self.aliases[pd.concat(fits, axis=1).all(axis=1)].sort_values("name")["patient_id"].tolist()
            )
        return list(dict.fromkeys(found))

    @cached_property
    def _labels(self) -> pd.Series:
        named = self.registered.dropna(subset="name")
        labels = named["name"] + (", record " + named["mrn"]).fillna("")
        if "birth_date" in named:
            labels += (", born " + named["birth_date"].dt.strftime("%Y-%m-%d")).fillna("")
        # A bare name would hide those who have more names beside it.
        needs_id = labels.duplicated(keep=False) | (labels == named["name"])
        return labels.mask(needs_id, labels + ", id " + labels.index)

    @cached_property
    def _record_keys(self) -> pd.Series:
        return self.aliases["mrn"].map(record_key, na_action="ignore")

    @cached_property
    def _spelled_names(self) -> pd.Series:
        return self.aliases["name"].fillna("").map(lambda name: f" {' '.join(_spelled(name))} ").astype("str")


def _spelled(name: str) -> list[str]:
    """The words of a name, without case and accents."""
    return [fold(word) for word in _NAME_WORD.findall(name)]


def _all_of(aliases: pd.DataFrame, column: str) -> pd.Series:
    values = aliases[["patient_id", column]].dropna().drop_duplicates().set_index("patient_id")[column]
    has_several = values.index.duplicated(keep=False)
    joined = values[has_several].groupby(level=0).agg(_OR.join)
    return pd.concat([values[~has_several], joined]).astype("str")
