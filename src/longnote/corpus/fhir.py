"""Notes from the DocumentReferences of a FHIR R4 bulk export. Nothing that they link to is fetched."""

import base64
import json
import re
from collections.abc import Iterator
from email.message import Message
from pathlib import Path
from typing import Any

from longnote.corpus.columns import PATIENT_NAMES
from longnote.corpus.faults import NOT_JSON, explaining_faults, unreadable
from longnote.corpus.files import codec_of, format_of, open_bytes
from longnote.corpus.markup import text_of_html

COLUMNS = ("note_id", "patient_id", "encounter_id", "charttime", "storetime", "category", "text", "reason")

_TEXT_TYPES = ("text/plain", "text/html", "application/xhtml+xml")  # by preference
_START_BYTES = 2**24


def is_fhir(path: Path) -> bool:
    """Whether a file holds FHIR resources as JSON, judged by its first line."""
    if format_of(path) != "json":
        return False
    with explaining_faults(path), open_bytes(path) as file:
        first = next((line for line in iter(lambda: file.readline(_START_BYTES), b"") if line.strip()), b"")
    keys = set(re.findall(r'"(\w+)"\s*:', first.decode(errors="replace")))
    return "resourceType" in keys and keys.isdisjoint(PATIENT_NAMES)  # or it was flattened into a table


def document_rows(path: Path, encoding: str) -> Iterator[list[str]]:
    """A row of `COLUMNS` for each DocumentReference. `encoding` is for attachments that state none."""
    with explaining_faults(path), open_bytes(path) as file:
        for number, line in enumerate(file, 1):
            # Other resources can outweigh the notes many times, so a line of theirs that is whole is not parsed.
            if not line.strip() or (b"DocumentReference" not in line and line.rstrip().endswith(b"}")):
                continue
            try:
                resource = json.loads(line)
                if resource["resourceType"] == "Bundle":
                    raise unreadable(path, "it holds a FHIR Bundle. Give one resource a line", number)
                if resource["resourceType"] == "DocumentReference":
                    yield _row(resource, encoding)
            except json.JSONDecodeError:
                raise unreadable(path, NOT_JSON, number) from None
            except (KeyError, TypeError, AttributeError):
                raise unreadable(path, "a resource is not valid FHIR R4. Export it as R4", number) from None


def _row(document: dict[str, Any], encoding: str) -> list[str]:
    context, kind = document.get("context") or {}, document.get("type") or {}
    coding = _first(kind.get("coding"))
    start, created = (context.get("period") or {}).get("start") or "", document.get("date") or ""
    text, reason = _text([content["attachment"] for content in document.get("content") or []], encoding)
    is_error = "entered-in-error" in (document.get("status"), document.get("docStatus"))
    return [
        str(document.get("id") or ""),
        _id_in(document.get("subject") or {}, "Patient"),
        _id_in(_first(context.get("encounter")), "Encounter"),
        start if len(start) >= len("2000-01-01") else created,  # FHIR allows a bare year or month
        created,
        coding.get("display") or kind.get("text") or coding.get("code") or "",
        text,
        "entered in error" if is_error else reason,
    ]


def _first(items: list[dict[str, Any]] | None) -> dict[str, Any]:
    return items[0] if items else {}


def _id_in(reference: dict[str, Any], kind: str) -> str:
    pattern = rf"(?:urn:uuid:|(?:.*/)?{kind}/)([^/]+)(?:/_history/.*)?"
    return found[1] if (found := re.fullmatch(pattern, reference.get("reference") or "")) else ""


def _text(attachments: list[dict[str, Any]], encoding: str) -> tuple[str, str]:
    """The text, or the reason why there is none. Attachments of several types are one note in several forms."""
    held = [(_content_type(item), item["data"]) for item in attachments if item.get("data")]
    if not held:
        return "", "attachment is only a link" if any(item.get("url") for item in attachments) else ""
    for wanted in _TEXT_TYPES:
        try:
            texts = [
                _decode(data, kind, encoding) for kind, data in held if kind.get_content_type() == wanted
            ]
        except (ValueError, LookupError):
            return "", "attachment cannot be decoded"
        if texts := [text if wanted == "text/plain" else text_of_html(text) for text in texts]:
            return "\n\n".join(dict.fromkeys(texts)), ""
    return "", "attachment is not plain text or HTML"


def _content_type(attachment: dict[str, Any]) -> Message:
    header = Message()
    header["Content-Type"] = attachment.get("contentType") or "application/octet-stream"
    return header


def _decode(data: str, kind: Message, encoding: str) -> str:
    content = base64.b64decode("".join(data.split()), validate=True)
    return content.decode(kind.get_content_charset() or codec_of(encoding)).removeprefix("\ufeff")
