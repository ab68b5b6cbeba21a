"""The inflections of a word. Words that only share a stem, as "cerebritis" and "cerebral" do, are not among them.

A paradigm is a pattern for the stem, and the endings that it takes. It may make forms that no one writes, at no harm.
"""

import re
from typing import NamedTuple

from longnote.text.words import fold

_SHORTEST_STEM = 3


class _Paradigm(NamedTuple):
    stem: str  # what the stem must end with
    endings: str  # 0 is the bare stem
    is_verb: bool = False


_CONSONANT = "[b-df-hj-np-tv-z]"
_DOUBLING = [
    _Paradigm(f"[^aeiou][aeiou]{letter}", f"0 s {letter}ed {letter}ing", is_verb=True)
    for letter in "bdglmnprt"
]
_PARADIGMS = {
    "en": [
        _Paradigm("[^s]", "0 s"),
        _Paradigm("(ss|us|as|[xzo]|[cs]h|lens|iris)", "0 es"),
        _Paradigm(_CONSONANT, "y ies"),
        _Paradigm("(al|el)", "f ves"),
        _Paradigm("[stvxn]", "is es"),  # metastasis
        _Paradigm("it", "is ides"),  # arthritis
        _Paradigm("...[^o]", "us i"),  # thrombus
        _Paradigm("(foc|loc|nev|ram|bol)", "us i"),
        _Paradigm("...", "um a"),  # diverticulum
        _Paradigm("(gangli|criteri|phenomen|chondri|zo)", "on a"),
        _Paradigm("[^a]", "a ae"),  # vertebra
        _Paradigm("m", "a ata"),  # stoma
        _Paradigm("(cort|ind|vert)", "ex ices"),
        _Paradigm("(append|cerv|var|matr|forn|cal|cicatr)", "ix ices"),
        _Paradigm("[ay]n", "x ges"),  # phalanx
        _Paradigm("(thora|caly)", "x ces"),
        _Paradigm("(foram|lum)", "en ina"),
        # One short syllable doubles its consonant: "rated" is of "rate", and not of "rat".
        _Paradigm("([aeiouy].+[^aeiosuxzh]|[aeiou][wy]|[^cs]h)", "0 s ed ing", is_verb=True),
        _Paradigm("(ss|[xz]|[cs]h)", "0 es ed ing", is_verb=True),
        _Paradigm("[aeiouy].*[^e]", "e es ed ing", is_verb=True),
        _Paradigm(_CONSONANT, "y ies ied ying", is_verb=True),
        *_DOUBLING,
    ],
    "fr": [
        _Paradigm("[^s]", "0 s"),
        _Paradigm("(au|eu|ou)", "0 x"),
        _Paradigm("....", "0 s e es"),
        _Paradigm("", "al aux ale ales"),
        _Paradigm("", "eux euse euses"),
        _Paradigm("", "if ifs ive ives"),
        _Paradigm("el", "0 s le les"),
        _Paradigm("en", "0 s ne nes"),
    ],
    "es": [
        _Paradigm("[aeiou]", "0 s"),
        _Paradigm("[dljnry]", "0 es"),
        _Paradigm("", "z ces"),
        _Paradigm("....", "o a os as"),
    ],
    "pt": [
        _Paradigm("[aeiou]", "0 s"),
        _Paradigm("[rz]", "0 es"),
        _Paradigm("", "ao oes aes"),
        _Paradigm("[aeou]", "l is"),
        _Paradigm("", "m ns"),
        _Paradigm("....", "o a os as"),
    ],
    "it": [_Paradigm("....", "o a i e"), _Paradigm("[cg]", "o a hi he")],
    "de": [_Paradigm("...[^e]", "0 e en em er es s"), _Paradigm("e[lr]", "0 n")],
    "nl": [_Paradigm("....", "0 e en s")],
    "ru": [
        _Paradigm("", "0 а у ом е ы и ов ам ами ах ой о"),  # noqa: RUF001
        _Paradigm("", "ь й я ю ем е и ей ев ям ями ях ью"),  # noqa: RUF001
        _Paradigm("", "ый ий ой ая яя ое ее ые ие ого его ому ему ым им ом ем ую юю ей ых их ыми ими"),  # noqa: RUF001
    ],
}
_IRREGULAR = {
    "en": "foot feet, tooth teeth, man men, woman women, child children, viscus viscera, corpus corpora, "
    "femur femora, apex apices, ovum ova"
}
# These end as a verb's forms do, and are words of their own.
_NO_VERBS = frozenset({"evening", "morning", "hearing", "dressing", "nursing", "housing", "lining", "signed"})


def inflections(word: str, language: str, with_verbs: bool = True) -> frozenset[str]:
    """A folded word and its other forms. A language that has no rules here is matched as written."""
    forms = {word}
    for pair in _IRREGULAR.get(language, "").split(","):
        if word in pair.split():
            forms.update(pair.split())
    if not word.isalpha():
        return frozenset(forms)
    for paradigm in _PARADIGMS.get(language, []):
        if not paradigm.is_verb:
            forms |= _forms(word, paradigm)
        elif with_verbs and word not in _NO_VERBS:
            forms |= _forms(word, paradigm) - _NO_VERBS
    return frozenset(forms)


def _forms(word: str, paradigm: _Paradigm) -> set[str]:
    endings = [fold(ending).replace("0", "") for ending in paradigm.endings.split()]
    stems = [word.removesuffix(ending) for ending in endings if word.endswith(ending)]
    fitting = [stem for stem in stems if len(stem) >= _SHORTEST_STEM and re.search(paradigm.stem + "$", stem)]
    return {stem + ending for stem in fitting for ending in endings}
