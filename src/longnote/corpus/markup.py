"""The text of a note that was saved as HTML."""

import re
from html.parser import HTMLParser

_UNSEEN = ("script", "style", "title")
_BLOCKS = "blockquote dd div dl dt h1 h2 h3 h4 h5 h6 hr li ol p pre section table tr ul"
_BREAKS = dict.fromkeys(_BLOCKS.split(), "\n\n") | {"td": " ", "th": " "}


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
