"""The text of a note that was saved as HTML or RTF: what a reader of the document would take it to say."""

from longnote.corpus.formats.markup.html import text_of_html
from longnote.corpus.formats.markup.rtf import text_of_rtf
from longnote.io.database import Database, literal

# Only the start decides, so a plain note may hold `<5 mm` or `<name>`. A mere fragment must also end in a tag.
# DuckDB matches this in linear time, which Python's `re` would not.
_DOCUMENT = (
    r"(?is)^[\s\x{feff}]*(\{\\rtf|(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*(<!doctype html|<(html|head|body)[\s>]"
    r"|<(div|p|span|table|style|meta|font|pre|ul|ol|h[1-6])[\s>].*<(/\w+|br ?/?)>\s*$))"
)


def define_plain_text(database: Database) -> None:
    """Define the SQL functions `is_marked_up` and, for the texts that are, `plain_text`."""
    database.execute(f"CREATE MACRO is_marked_up(text) AS regexp_matches(text, {literal(_DOCUMENT)})")
    database.create_function("plain_text", _plain_text)


def _plain_text(document: str) -> str:
    document = document.lstrip("\ufeff \t\r\n\f")
    return text_of_rtf(document) if document.startswith("{") else text_of_html(document)
