"""The text of a FHIR note, from its attachments and the Binary resources that they point to."""

import base64
import json
import sqlite3
from collections.abc import Callable
from email.message import Message

from longnote.corpus.formats.fhir.resources import Resource, Resources, id_in
from longnote.corpus.formats.files import codec_of
from longnote.corpus.formats.markup.html import text_of_html
from longnote.corpus.formats.markup.rtf import text_of_rtf
from longnote.corpus.settings import SourceSettings
from longnote.io.characters import REPLACE_SURROGATES

# By preference, since attachments of several types are one note in several forms.
_TEXT_OF: dict[str, Callable[[str], str]] = {
    "text/plain": str,
    "text/html": text_of_html,
    "application/xhtml+xml": text_of_html,
    "text/rtf": text_of_rtf,
    "application/rtf": text_of_rtf,
}


class Binaries:
    """An export's Binary resources by id. They are on disk, because together they can be the whole corpus."""

    def __init__(self, resources: Resources, index: sqlite3.Connection) -> None:
        self.index = index
        index.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE binaries (id TEXT PRIMARY KEY, json TEXT)"
        )
        index.executemany("REPLACE INTO binaries VALUES (?, ?)", resources.read(["Binary"], _entry))

    def fill(self, attachment: Resource, contained: list[Resource]) -> Resource:
        """The attachment with the data that its link stands for, if the export holds that."""
        if attachment.get("data") or not (url := attachment.get("url")):
            return attachment
        rows = self.index.execute("SELECT json FROM binaries WHERE id = ?", [id_in(url, "Binary")])
        found = [
            *(item for item in contained if f"#{item.get('id')}" == url),
            *(json.loads(row[0]) for row in rows),
        ]
        # The attachment's own type comes first: it may add a charset, and some servers call every Binary a stream.
        return found[0] | {key: value for key, value in attachment.items() if value} if found else attachment


def text_of(attachments: list[Resource], settings: SourceSettings) -> tuple[str, str]:
    """The text, or the reason why there is none."""
    held = [(_content_type(item), item["data"]) for item in attachments if item.get("data")]
    if not held:
        return "", "attachment is only a link" if any(item.get("url") for item in attachments) else ""
    reason = "attachment is not plain text or HTML"
    for wanted, extract in _TEXT_OF.items():
        try:
            texts = [
                _decode(data, kind, settings.encoding)
                for kind, data in held
                if kind.get_content_type() == wanted
            ]
        except (ValueError, LookupError):
            reason = "attachment cannot be decoded"
            continue
        text = "\n\n".join(dict.fromkeys(texts if settings.keep_markup else map(extract, texts)))
        if text.strip():
            return text, ""
        if texts:
            reason = ""
    return "", reason


def _entry(binary: Resource) -> tuple[str | None, str]:
    is_text = _content_type(binary).get_content_maintype() != "image" and "pdf" not in binary.get(
        "contentType", ""
    )
    # Scans are large.
    return binary.get("id") or None, json.dumps(binary if is_text else binary | {"data": "="})


def _content_type(attachment: Resource) -> Message:
    header = Message()
    header["Content-Type"] = attachment.get("contentType") or "application/octet-stream"
    return header


def _decode(data: str, kind: Message, encoding: str) -> str:
    content = base64.b64decode("".join(data.split()), validate=True)
    codec = kind.get_content_charset() or codec_of(encoding)
    return content.decode(codec, REPLACE_SURROGATES).removeprefix("\ufeff")
