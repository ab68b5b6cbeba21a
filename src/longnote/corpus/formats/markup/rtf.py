"""The text of RTF, in one pass over its tokens. Hidden, deleted and struck-out text is left out."""

import codecs
import re
from typing import Any, NamedTuple

from longnote.corpus.formats.markup.plain import Position, Run, from_symbol_font, join_runs
from longnote.io.characters import without_surrogates

_TOKEN = re.compile(
    r"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?[0-9]{1,10})? ?|\\'(?P<byte>[0-9a-fA-F]{2})|\\(?P<symbol>.?)"
    r"|(?P<brace>[{}])|(?P<newlines>[\r\n]+)|(?P<text>[^\\{}\r\n]+)",
    re.DOTALL,
)

_CHARACTERS = {
    **dict.fromkeys(["par", "line", "row", "\n", "\r"], "\n"),
    **dict.fromkeys(["sect", "page"], "\n\n"),
    **dict.fromkeys(["cell", "nestcell"], "|"),
    "tab": "\t", "emspace": "\u2003", "enspace": "\u2002", "qmspace": "\u2005", "~": "\xa0",
    "emdash": "\u2014", "endash": "\u2013", "bullet": "\u2022", "-": "\xad", "_": "\u2011",
    "lquote": "\u2018", "rquote": "\u2019", "ldblquote": "\u201c", "rdblquote": "\u201d",
    "{": "{", "}": "}", "\\": "\\",
}  # fmt: skip

# Groups that hold no text of the note. Newer kinds are marked by `\*`, which tells a reader to pass over them.
_NOT_TEXT = (
    "colortbl stylesheet info title author pict objdata sp shprslt listtable listoverridetable revtbl filetbl "
    "generator pn pntxta pntxtb xe tc template annotation bkmkstart bkmkend"
)
_DESTINATIONS = dict.fromkeys(_NOT_TEXT.split(), "other") | {"fonttbl": "fonts", "fldinst": "field"}
_AROUND_TEXT_BOXES = {"shpinst", "shpgrp", "do"}
_SET_APART = re.compile(r"(header|footer)[lrf]?|footnote|shptxt|dptxbxtext")
_CONCEALING = {"v", "deleted", "strike", "striked", "mvf"}
_POSITIONS: dict[str, Position] = {
    "super": "super",
    "up": "super",
    "sub": "sub",
    "dn": "sub",
    "nosupersub": "baseline",
}

# The code page of each \fcharset. Any other has that of the document.
_CODE_PAGES = {
    0: "cp1252", 2: "latin-1", 77: "mac_roman", 78: "shift_jis", 79: "euc_kr", 80: "gb2312", 81: "big5",
    85: "mac_greek", 86: "mac_turkish", 88: "mac_latin2", 89: "mac_cyrillic",
    128: "cp932", 129: "cp949", 130: "johab", 134: "cp936", 136: "cp950", 161: "cp1253", 162: "cp1254",
    163: "cp1258", 177: "cp1255", 178: "cp1256", 186: "cp1257", 204: "cp1251", 222: "cp874",
    238: "cp1250", 254: "cp437", 255: "cp850",
}  # fmt: skip


def text_of_rtf(rtf: str) -> str:
    """Extract the visible text of one RTF document or several, and of whatever follows them."""
    reader = _Reader()
    reader.read(rtf)
    # RTF writes a character beyond 16 bits as two halves.
    return without_surrogates(join_runs(reader.runs)).replace("\0", "").strip()


class _Group(NamedTuple):
    """The state that a pair of braces encloses."""

    destination: str = "text"  # or fonts, field or other
    concealed_by: frozenset[str] = frozenset()
    position: Position = "baseline"
    font: int | None = None
    fallback_length: int = 1  # how many characters follow \u for readers that lack Unicode
    is_set_apart: bool = False


class _Reader:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.group = _Group()
        self.outer_groups: list[_Group] = []
        self.undecoded = bytearray()
        self.fallback_left = 0
        self.is_starred = False
        self._forget_fonts()

    def _forget_fonts(self) -> None:
        self.code_page = "cp1252"
        self.default_font: int | None = None
        self.font_code_pages: dict[int | None, str] = {}
        self.symbol_fonts: set[int | None] = set()

    def read(self, rtf: str) -> None:
        start = 0
        while token := _TOKEN.match(rtf, start):
            start = token.end()
            if token["word"] == "bin":
                start += max(0, int(token["number"] or 0))
            else:
                self._take(token)
        self._decode()

    def _take(self, token: re.Match[str]) -> None:
        if token["newlines"]:
            if not self.outer_groups:  # plain text after a document
                self._write("\n")
        elif token["text"]:
            self._take_text(token["text"])
        elif token["byte"] and self.fallback_left:
            self.fallback_left -= 1
        elif token["byte"]:
            self.undecoded.append(int(token["byte"], 16))
        else:
            self._decode()
            self.fallback_left = 0
            if token["brace"]:
                self._take_brace(token["brace"])
            else:
                number = int(token["number"]) if token["number"] else None
                self._take_control(token["word"] or token["symbol"], number)

    def _take_text(self, text: str) -> None:
        skipped = min(self.fallback_left, len(text))
        self.fallback_left -= skipped
        text = text[skipped:]
        if self.group.destination == "fonts":
            if text.strip(" ;").lower() == "symbol":
                self.symbol_fonts.add(self.group.font)
        elif self.group.destination == "field":
            symbol = re.match(r"\s*SYMBOL ([0-9]{2,3})\b", text)  # a field whose result Word leaves empty
            if symbol and not self.group.concealed_by:
                self.runs.append(Run(from_symbol_font(chr(int(symbol[1]))), self.group.position))
        elif self.undecoded and text.isascii():  # it may start with the second byte of a character
            self.undecoded += text.encode()
        else:
            self._decode()
            self._write(text)

    def _take_brace(self, brace: str) -> None:
        self.is_starred = False
        if brace == "{":
            self.outer_groups.append(self.group)
        elif self.outer_groups:
            outer = self.outer_groups.pop()
            if self.group.is_set_apart and not outer.is_set_apart:
                self._write("\n")
            self.group = outer

    def _take_control(self, word: str, number: int | None) -> None:
        was_starred = self.is_starred
        self.is_starred = word == "*"
        if word == "rtf":
            self._forget_fonts()
            self.group = _Group()
            self._start_line()
        elif self.group.destination == "other":
            return
        elif word in _DESTINATIONS:
            self._change(destination=_DESTINATIONS[word])
        elif _SET_APART.fullmatch(word):
            self._change(is_set_apart=True)
            self._start_line()
        elif was_starred and word not in _AROUND_TEXT_BOXES:
            self._change(destination="other")
        elif word in _CHARACTERS:
            self._write(_CHARACTERS[word])
        elif word == "u" and number is not None:
            self._write(chr(number if 0xFFFF < number <= 0x10FFFF else number % 0x10000))
            self.fallback_left = self.group.fallback_length
        else:
            self._set_format(word, number)

    def _set_format(self, word: str, number: int | None) -> None:
        if word in _CONCEALING:
            others = self.group.concealed_by - {word}
            self._change(concealed_by=others if number == 0 else others | {word})
        elif word in _POSITIONS:
            self._change(position="baseline" if number == 0 else _POSITIONS[word])
        elif word == "plain":
            self._change(concealed_by=frozenset(), position="baseline", font=self.default_font)
        elif word == "f":
            self._change(font=number)
        elif word == "uc":
            self._change(fallback_length=max(0, number or 0))
        elif word == "deff":
            self.default_font = number
        elif word == "fcharset" and number in _CODE_PAGES:
            self.font_code_pages[self.group.font] = _CODE_PAGES[number]
        elif word == "ansicpg":
            self.code_page = _codec_of(number)

    def _change(self, **changes: Any) -> None:
        self.group = self.group._replace(**changes)

    def _decode(self) -> None:
        if self.undecoded:
            code_page = self.font_code_pages.get(self.group.font, self.code_page)
            self._write(self.undecoded.decode(code_page, "replace"))
            self.undecoded.clear()

    def _start_line(self) -> None:
        if self.runs and not self.runs[-1].text.endswith("\n"):
            self._write("\n")

    def _write(self, text: str) -> None:
        if self.group.destination != "text":
            return
        if text in ("\n", "\n\n"):  # even a hidden one, lest two words become one
            self.runs.append(Run(text))
        elif not self.group.concealed_by:
            is_symbol = self.group.font in self.symbol_fonts
            self.runs.append(Run(from_symbol_font(text) if is_symbol else text, self.group.position))


def _codec_of(code_page: int | None) -> str:
    try:
        return codecs.lookup("mac_roman" if code_page == 10_000 else f"cp{code_page}").name
    except LookupError:
        return "cp1252"
