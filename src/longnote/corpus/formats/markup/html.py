"""The text of HTML. Hidden, deleted and struck-out text is left out, and whatever may not be a tag stays."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lxml import etree
from lxml.html.defs import tags as standard_tags

from longnote.corpus.formats.markup.plain import Position, Run, from_symbol_font, join_runs
from longnote.corpus.formats.markup.styles import Style, StyleSheet

_UNSEEN = {"script", "style", "title", "template", "del", "s", "strike"}
_BLOCKS = (
    "address article aside blockquote caption center dd details div dl dt fieldset figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section summary table tr ul"
)
_BREAKS = dict.fromkeys(_BLOCKS.split(), "\n\n") | dict.fromkeys(["td", "th", "option", "textarea"], " ")
_POSITIONS: dict[str, Position] = {"sup": "super", "super": "super", "sub": "sub"}

# Left open, one of the others would swallow the rest of the note.
_MAY_STAY_OPEN = (standard_tags | {"wbr"}) - _UNSEEN - {"textarea", "iframe", "noframes", "sup", "sub"}
_DEEPEST = 2000  # the parser searches all open elements for each end tag

_ANGLE = re.compile(
    r"""<(?:(?P<end>/?)(?P<name>[a-z][\w:-]*+)(?P<attributes>(?:[^<>"']++|"[^"]*+"|'[^']*+')*+)>"""
    r"|(?P<declaration>(?:!doctype|\?xml|!\[if |!\[endif)[^<>]*+>)|(?P<comment>!--))?",
    re.IGNORECASE,
)
_END_TAG = re.compile(r"</([\w:-]++)\s*+>")
_BARE_ATTRIBUTE = (
    "hidden|nowrap|noshade|border|compact|checked|selected|disabled|readonly|open|class|style|contenteditable"
)
_ATTRIBUTES = re.compile(
    rf"(?:\s++(?:{_BARE_ATTRIBUTE}|[a-z_]++-[\w-]++)(?![\w:-]|\s*=))*+(?:\s*+/?\Z|\s++[a-z_][\w:.-]*+\s*+=)",
    re.IGNORECASE,
)


def text_of_html(html: str) -> str:
    """Extract the visible text of HTML. Blocks are set apart by a blank line, which ends a sentence."""
    collector = _TextCollector()
    parser = etree.HTMLParser(target=collector, encoding="utf-8", huge_tree=True)
    try:
        parser.feed(b"<html>" + _escape_all_but_tags(html.replace("\0", "")).encode(errors="replace"))
        parser.close()
    except _TooDeepError:
        return html
    lines = (" ".join(line.split()) for line in join_runs(collector.runs).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _escape_all_but_tags(html: str) -> str:
    """Systems paste typed text into HTML unescaped, and a parser would take `<goal and K >` for a tag."""
    closed = {name.lower() for name in _END_TAG.findall(html)}
    last_comment_end = html.rfind("-->")

    def rewrite(found: re.Match[str]) -> str:
        if found["declaration"] or (found["comment"] and found.start() < last_comment_end):
            return found[0]
        name = (found["name"] or "").lower()
        if name and _ATTRIBUTES.match(found["attributes"]):
            if found["end"]:
                return _end_tag(name)
            if name in closed or name in _MAY_STAY_OPEN or found["attributes"].endswith("/"):
                return found[0]
        return found[0].replace("<", "&lt;")

    return _ANGLE.sub(rewrite, html)


def _end_tag(name: str) -> str:
    if name in ("html", "body"):  # another document, or an addendum, may follow
        return "\n\n"
    # The parser ignores an end tag that was never opened, which would run two words together.
    return "<br>" if name == "br" else f"</{name}>{_BREAKS.get(name, '')}"


class _TooDeepError(Exception):
    """The document is kept as it was written."""


class _Element(NamedTuple):
    tag: str = ""
    is_removed: bool = False
    is_invisible: bool = False  # unlike removal, an inner element can undo this
    position: Position = "baseline"
    is_symbol_font: bool = False

    def child(self, tag: str, attributes: Mapping[str, str], style: Style) -> "_Element":
        visibility = style.get("visibility")
        font = style.get("font-family", attributes.get("face", "").lower())
        return _Element(
            tag,
            self.is_removed or _is_removed(tag, attributes, style),
            visibility in ("hidden", "collapse") if visibility else self.is_invisible,
            _POSITIONS.get(style.get("vertical-align", tag), self.position),
            font == "symbol" if font else self.is_symbol_font,
        )


def _is_removed(tag: str, attributes: Mapping[str, str], style: Style) -> bool:
    if tag in ("html", "body"):  # these are hidden only until a script has run
        return False
    is_hidden = "hidden" in attributes and attributes["hidden"] != "until-found"
    return (
        tag in _UNSEEN
        or (tag == "option" and "selected" not in attributes)
        or style.get("display", "none" if is_hidden else "") == "none"
        or style.get("mso-hide") == "all"
        or "line-through" in style.get("text-decoration", "")
    )


def _text_of_input(attributes: Mapping[str, str]) -> str:
    """Without its boxes, a form would seem to affirm every finding that it lists."""
    kind = attributes.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return " [x] " if "checked" in attributes else " [ ] "
    is_shown = kind not in ("hidden", "password", "button", "submit", "reset")
    return f" {attributes.get('value', '')} " if is_shown else ""


class _TextCollector:
    """Receives the parser's events."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.open_elements = [_Element()]
        self.style_sheet = StyleSheet()
        self.css: list[str] = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self.open_elements) > _DEEPEST:
            raise _TooDeepError
        style = self.style_sheet.style_of(tag, attributes)
        self.open_elements.append(self.open_elements[-1].child(tag, attributes, style))
        self.runs.append(Run("\n" if tag == "br" else _BREAKS.get(tag, "")))
        if tag == "input":
            self.data(_text_of_input(attributes))

    def end(self, tag: str) -> None:
        self.open_elements.pop()
        self.runs.append(Run(_BREAKS.get(tag, "")))
        if tag == "style":
            self.style_sheet.add("".join(self.css))
            self.css.clear()

    def data(self, text: str) -> None:
        element = self.open_elements[-1]
        if element.tag == "style":
            self.css.append(text)
        elif not element.is_removed and not element.is_invisible:
            self.runs.append(
                Run(from_symbol_font(text) if element.is_symbol_font else text, element.position)
            )

    def close(self) -> None:
        """The parser requires this."""
