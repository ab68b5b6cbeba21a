"""Find the resources in FHIR files, whether they are one to a line or in Bundles."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from longnote.corpus.formats.faults import explaining_faults, unreadable
from longnote.corpus.formats.files import format_of, open_bytes
from longnote.corpus.formats.json_files import read_json

T = TypeVar("T")
Resource = dict[str, Any]

DELETED = "deleted"  # a key that no real resource has
_START_BYTES = 2**20


def is_fhir(path: Path) -> bool:
    """Whether a file holds FHIR resources as JSON, judged by its start."""
    if format_of(path) != "json":
        return False
    with explaining_faults(path), open_bytes(path) as file:
        keys = set(re.findall(rb'"(\w+)"\s*:', file.read(_START_BYTES)))
    is_flattened = keys & {b"patient_id", b"subject_id", b"person_id"}
    return b"resourceType" in keys and not is_flattened


@dataclass(frozen=True)
class Resources:
    """The resources of an export. Each reading goes through its files anew."""

    files: list[Path]
    memory_gb: float

    def read(self, kinds: Collection[str], convert: Callable[[Resource], T], having: str = "") -> Iterator[T]:
        """Convert each resource of these kinds. One that a Bundle deletes has only its type, its id and `DELETED`.

        Other resources can outweigh the notes many times, so only JSON that names a kind, or else matches the
        pattern `having`, is parsed.
        """
        pattern = re.compile((having or "|".join(kinds)).encode())
        for path in self.files:
            for number, document in read_json(path, self.memory_gb, pattern):
                try:
                    yield from map(convert, _unbundled(document, kinds, {}))
                except (KeyError, TypeError, AttributeError, RecursionError):
                    cause = "a resource is not valid FHIR R4. Export it as R4"
                    raise unreadable(path, cause, number) from None


def id_in(reference: str | None, kind: str) -> str:
    """The id in a reference or URL to a resource of this kind, or an empty string."""
    pattern = rf"(?:urn:uuid:|(?:[^?]*/)?{kind}/)([^/?]+)(?:/_history/.*|\?.*)?"
    return found[1] if (found := re.fullmatch(pattern, reference or "")) else ""


def _unbundled(
    document: Resource | list[Resource], kinds: Collection[str], names: dict[str, str]
) -> Iterator[Resource]:
    if isinstance(document, list):
        for resource in document:
            yield from _unbundled(resource, kinds, names)
        return
    if document["resourceType"] in kinds:
        yield _renamed(document, names) if names else document
    if document["resourceType"] != "Bundle":
        return
    entries = document.get("entry") or []
    held = [(entry.get("fullUrl") or "", entry["resource"]) for entry in entries if entry.get("resource")]
    for url, resource in held:
        resource.setdefault("id", id_in(url, resource["resourceType"]))
    names = names | {url: f"{resource['resourceType']}/{resource['id']}" for url, resource in held if url}
    yield from _unbundled([resource for _, resource in held], kinds, names)
    for request in (entry.get("request") or {} for entry in entries):
        if request.get("method") == "DELETE":
            url = request["url"]
            for kind in set(kinds).intersection(url.partition("?")[0].split("/")):
                yield {"resourceType": kind, "id": id_in(url, kind), DELETED: True}


def _renamed(value: Any, names: dict[str, str]) -> Any:
    """Within a Bundle, resources refer to each other by `fullUrl`, which need not hold their id."""
    if isinstance(value, dict):
        return {key: item if key == "value" else _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
