"""Find the sentence around a place, reading only what is near it."""

import re

import regex

_REACH = 400  # characters; a sentence that goes on for longer may be cut
_GRID = 1000  # such cuts lie on a grid, so that neighbouring mentions share their sentence
_WRAPPED = 30  # no narrower line was broken for want of room
_FULL = 55

_CANDIDATE = re.compile(r"[.!?\n\r\u2028\u2029\u2022\u3002]")
_LAST_CANDIDATE = regex.compile(_CANDIDATE.pattern, regex.REVERSE)
_LINE_BREAK = re.compile(r"\r\n|[\n\r\u2028\u2029]")
_CLOSERS = re.compile(r"[\"')\]\u201d\u00bb]*")
_ABBREVIATION = re.compile(
    r"(?<![\w/])(?:drs?|dra|mrs?|mme|sra?|prof|vs|cf|approx|aprox|incl|esp|resp|fig|e\.g|i\.e|p\. ?ej|p\. ?ex)\Z",
    re.IGNORECASE,
)
_SHORT_FORM = re.compile(
    r"(?<![\w/])(?:[^\W\d]|etc|st|pt|hx|h/o|r/o|neg|poss|prob|susp|abd|spp?)\Z", re.IGNORECASE
)
_ANSWER = re.compile(r"\s{0,9}(?:no|non|none|yes|oui|s[ií])[ \t]*(?:[.,;\r\n]|\Z)", re.IGNORECASE)
_BULLET = re.compile(r"[-*+#\u2022\u2013\u00b7]|\(?(?:\d{1,2}|[a-zA-Z])[.)]\s|\[.?\]")
_LABEL = re.compile(r"[^\W\d][\w/'&()-]*(?: [\w/'&()-]+){0,4} ?:(?!\d)")
_JOINING = "and|or|nor|of|et|ou|ni|de|y|o"
_OPEN_END = re.compile(
    rf"(?:,|\w-|\b(?:{_JOINING}|no|not|any|the|for|with|without|to|if|denies|denied|is|are|was|were|has|have|be"
    r"|pas|sans|du|des|la|le|les|un|une|aucune?|sin|con|el|una|del|se|si))\Z",
    re.IGNORECASE,
)
_OPEN_START = re.compile(rf"(?:{_JOINING}|is|are|was|were|has|have)\b")
_FILLED_FIELD = re.compile(r"[:=?-]\s*\w+\Z")


def sentence_around(text: str, start: int, end: int) -> tuple[int, int]:
    """The start and end of the sentence, list item or line of a form that holds text[start:end]."""
    first = _sentence_start(text, start)
    last = _sentence_end(text, end)
    first = start - len(text[first:start].lstrip())
    return first, end + len(text[end:last].rstrip())


def _sentence_start(text: str, start: int) -> int:
    limit = max(0, start // _GRID * _GRID - _REACH)
    for found in _LAST_CANDIDATE.finditer(text, limit, start):
        if _is_boundary(text, found.start()):
            return min(start, _after_closers(text, found.end()))
    return max(limit, text.find(" ", limit, start)) if limit else 0


def _sentence_end(text: str, end: int) -> int:
    limit = (end // _GRID + 1) * _GRID + _REACH
    for found in _CANDIDATE.finditer(text, end, limit):
        if _is_boundary(text, found.start()):
            return _after_closers(text, found.end()) if found[0] in ".!?\u3002" else found.start()
    return len(text) if limit >= len(text) else max(end, text.rfind(" ", end, limit))


def _after_closers(text: str, place: int) -> int:
    found = _CLOSERS.match(text, place, place + 3)
    return found.end() if found else place


def _is_boundary(text: str, place: int) -> bool:
    mark = text[place]
    if mark in "\u2022\u3002":
        return True
    if mark not in ".!?":
        return breaks_line(text, place)
    after = _after_closers(text, place + 1)
    following = text[after : after + 12]
    if following[:1].strip():  # as in "effusion.No", and not in 1.5 or b.i.d
        return (
            text[max(0, place - 2) : place].isalpha() and following[:2].istitle() and following[:2].isalpha()
        )
    if mark == "?":  # unlike "Fever? No." and "? pneumonia"
        starts_question = not text[place - 1 : place].strip() and following[1:2].islower()
        return not starts_question and not _ANSWER.match(text, after)
    before = max(0, place - 8)
    if _ABBREVIATION.search(text, before, place):
        return False
    return not (following.lstrip()[:1].islower() and _SHORT_FORM.search(text, before, place))


def breaks_line(text: str, place: int) -> bool:
    """Whether the writer meant the line break here, rather than ran out of room."""
    if text[place] == "\n" and text[place - 1 : place] == "\r":
        place -= 1
    above = _LINE_BREAK.split(text[max(0, place - 2 * _FULL) : place])[-1].strip()
    below = _LINE_BREAK.split(text[place : place + 2 * _FULL], 2)[1].strip()
    if not above or not below or _BULLET.match(below):
        return True
    is_open = _OPEN_END.search(above, len(above) - 8) and not _FILLED_FIELD.search(above[-12:])
    if _LABEL.match(below):
        return not (below[0].islower() and (is_open or len(above) >= _FULL))
    if above[-1] == ":" or is_open or _OPEN_START.match(below):
        return False
    if above[-1] in ".!?":
        return True
    if above.isupper() and below.isupper():
        return len(above) < _FULL and not (len(above) >= _WRAPPED and "." in below)
    if below[0].isupper():  # an abbreviation may carry on a full line
        return len(above) < _FULL or not below[:2].isupper()
    return len(above) < _WRAPPED and above[0].islower() and "." not in above + below
