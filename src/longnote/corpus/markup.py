"""The text of a note that was saved as HTML or RTF."""

import re
from html.parser import HTMLParser

from striprtf.striprtf import rtf_to_text

from longnote.io.database import Database, literal

_UNSEEN = ("script", "style", "title")
_BLOCKS = "blockquote dd div dl dt h1 h2 h3 h4 h5 h6 hr li ol p pre section table tr ul"
_BREAKS = dict.fromkeys(_BLOCKS.split(), "\n\n") | {"td": " ", "th": " "}

# Only the start decides, so a plain note may hold `<5 mm` or `<name>`. A mere fragment must also end in a tag.
_DOCUMENT = (
    r"(?is)^[\s\x{feff}]*(\{\\rtf|(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*(<!doctype html|<(html|head|body)[\s>]"
    r"|<(div|p|span|table|style|meta|font|pre|ul|ol|h[1-6])[\s>].*<(/\w+|br ?/?)>\s*$))"
)


def define_plain_text(database: Database) -> None:
    """Define the SQL functions `is_marked_up` and, for the texts that are, `plain_text`."""
    database.execute(f"CREATE MACRO is_marked_up(text) AS regexp_matches(text, {literal(_DOCUMENT)})")
    database.create_function("plain_text", _plain_text)


def _plain_text(document: str) -> str:
    document = document.lstrip("\ufeff \t\r\n")
    return text_of_rtf(document) if document.startswith("{") else text_of_html(document)


def text_of_rtf(rtf: str) -> str:
    """Extract the visible text of RTF."""
    text = rtf_to_text(rtf, errors="replace")
    # RTF writes a character beyond 16 bits as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def text_of_html(html: str) -> str:
    """Extract the visible text of HTML. Blocks are set apart by a blank line, which ends a sentence."""
    parser = _TextCollector()
    parser.feed(html)
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.is_seen = True

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.is_seen = tag not in _UNSEEN
        self.pieces.append("\n" if tag == "br" else _BREAKS.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        self.is_seen = True
        self.pieces.append(_BREAKS.get(tag, ""))

    def handle_data(self, data: str) -> None:
        if self.is_seen:
            self.pieces.append(data)
