"""Find the resources in FHIR files, whether they are one to a line or in Bundles."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

from longnote.corpus.faults import NOT_JSON, explaining_faults, unreadable
from longnote.corpus.files import format_of, open_bytes, suffix_of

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


def read_resources(path: Path, kinds: Collection[str], convert: Callable[[Resource], T]) -> Iterator[T]:
    """Convert each resource of these kinds. One that a Bundle deletes has only its type, its id and `DELETED`."""
    words = [kind.encode() for kind in kinds]
    with explaining_faults(path), open_bytes(path) as file:
        for number, text in _documents(file, suffix_of(path) == ".json"):
            # Other resources can outweigh the notes many times, so a line of theirs that is whole is not parsed.
            if not text.strip() or (text.rstrip().endswith(b"}") and not any(word in text for word in words)):
                continue
            try:
                found = _unbundled(json.loads(text))
                yield from (convert(resource) for resource in found if resource["resourceType"] in kinds)
            except json.JSONDecodeError as error:
                raise unreadable(path, NOT_JSON, number + text.strip().count(b"\n", 0, error.pos)) from None
            except (KeyError, TypeError, AttributeError):
                raise unreadable(path, "a resource is not valid FHIR R4. Export it as R4", number) from None


def id_in(reference: str | None, kind: str) -> str:
    """The id in a reference or URL to a resource of this kind, or an empty string."""
    pattern = rf"(?:urn:uuid:|(?:.*/)?{kind}/)([^/?]+)(?:/_history/.*|\?.*)?"
    return found[1] if (found := re.fullmatch(pattern, reference or "")) else ""


def _documents(file: Any, may_span_lines: bool) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(file, 1):
        is_start = may_span_lines and line.strip() and not line.rstrip().endswith(b"}")
        yield number, line + file.read() if is_start else line


def _unbundled(document: Resource | list[Resource]) -> Iterator[Resource]:
    if isinstance(document, list):
        for resource in document:
            yield from _unbundled(resource)
        return
    if document["resourceType"] != "Bundle":
        yield document
        return
    entries = document.get("entry") or []
    held = [(entry.get("fullUrl") or "", entry["resource"]) for entry in entries if entry.get("resource")]
    for url, resource in held:
        resource.setdefault("id", id_in(url, resource["resourceType"]))
    names = {url: f"{resource['resourceType']}/{resource['id']}" for url, resource in held if url}
    for _, resource in held:
        yield from _unbundled(_renamed(resource, names))
    for request in (entry.get("request") or {} for entry in entries):
        if request.get("method") == "DELETE" and (found := re.search(r"(\w+)/([^/?]+)$", request["url"])):
            yield {"resourceType": found[1], "id": found[2], DELETED: True}


def _renamed(value: Any, names: dict[str, str]) -> Any:
    """Within a Bundle, resources refer to each other by `fullUrl`, which need not hold their id."""
    if isinstance(value, dict):
        return {key: _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
