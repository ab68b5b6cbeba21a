"""The id of the Patient or Encounter that a note refers to, whether by its id or by an identifier such as an MRN."""

import sqlite3
from itertools import chain
from urllib.parse import unquote

from longnote.corpus.formats.fhir.resources import Resource, Resources, id_in
from longnote.errors import InputError

_Identifier = tuple[str, str]  # its system and value


class References:
    """Looks identifiers up among the export's resources. One that none of them has stands for the id."""

    def __init__(self, resources: Resources, index: sqlite3.Connection, allow_incomplete: bool) -> None:
        self.resources = resources
        self.index = index
        self.allow_incomplete = allow_incomplete
        self.indexed_kinds: set[str] = set()
        self.patient_systems: set[str | None] = set()  # None for the server's own ids
        index.execute(
            "CREATE TABLE identifiers (kind, value, system, id, PRIMARY KEY (kind, value, system, id))"
        )

    def id_of(self, reference: Resource, kind: str, contained: list[Resource]) -> str:
        """An empty string if the reference is to nothing, or to another kind of resource."""
        found = id_in(reference.get("reference"), kind)
        system = None
        if not found:
            identifiers = _identifiers_in(reference, kind, contained)
            if not identifiers:
                return ""
            found = self._look_up(kind, identifiers)
            if not found:
                system, found = identifiers[0]
        if kind == "Patient":
            self._check_system(system)
        return found

    def _look_up(self, kind: str, identifiers: list[_Identifier]) -> str:
        if kind not in self.indexed_kinds:
            rows = chain.from_iterable(self.resources.read([kind], _index_rows))
            self.index.executemany("REPLACE INTO identifiers VALUES (?, ?, ?, ?)", rows)
            self.indexed_kinds.add(kind)
        query = "SELECT id FROM identifiers WHERE kind = ? AND value = ? AND ? IN (system, '')"
        ids = {
            row[0]
            for system, value in identifiers
            for row in self.index.execute(query, [kind, value, system])
        }
        if len(ids) > 1 and kind == "Patient":
            raise InputError(
                "A FHIR note names its subject by an identifier that several Patients have. "
                "Merge them, or export the notes with references such as Patient/ID."
            )
        return ids.pop() if len(ids) == 1 else ""

    def _check_system(self, system: str | None) -> None:
        self.patient_systems.add(system)
        if len(self.patient_systems) > 1 and not self.allow_incomplete:
            raise InputError(
                "The FHIR notes name their subjects by identifiers of several systems, or some by id, so charts could "
                "be split or merged. Add the Patient resources to the export, or give --allow-incomplete to take "
                "each identifier's value for the patient id."
            )


def _identifiers_in(reference: Resource, kind: str, contained: list[Resource]) -> list[_Identifier]:
    url = reference.get("reference") or ""
    target, _, search = url.partition("?identifier=")
    if search and target.rpartition("/")[2] == kind:
        system, _, value = unquote(search.partition("&")[0]).rpartition("|")
        return [(system, value)]
    if url.startswith("#"):
        inside = [item for item in contained if f"#{item.get('id')}" == url and item["resourceType"] == kind]
        return _identifiers_of(inside[0]) if inside else []
    if url or (reference.get("type") or kind).rpartition("/")[2] != kind:
        return []
    return _identifiers_of({"identifier": [reference.get("identifier") or {}]})


def _identifiers_of(resource: Resource) -> list[_Identifier]:
    given = resource.get("identifier") or []
    return [(item.get("system") or "", str(item["value"])) for item in given if item.get("value")]


def _index_rows(resource: Resource) -> list[tuple[str, str, str, str]]:
    identifiers = _identifiers_of(resource) if resource.get("id") else []
    return [(resource["resourceType"], value, system, str(resource["id"])) for system, value in identifiers]
