"""The CSS that applies to an HTML element, as far as it can hide text or change its meaning."""

import re
from collections.abc import Mapping

Style = dict[str, str]

_PROPERTIES = {
    "display",
    "visibility",
    "mso-hide",
    "text-decoration",
    "text-decoration-line",
    "vertical-align",
    "font-family",
}
_COMMENT = re.compile(r"/\*.*?(\*/|\Z)|<!--|-->", re.DOTALL)
_SIMPLE_SELECTOR = re.compile(r"[\w-]*+([.#][\w-]++)?")


class StyleSheet:
    """Rules for a tag, a class or an id. Any other rule is ignored, so the text that it would hide is kept."""

    def __init__(self) -> None:
        self.rules: dict[str, Style] = {}
        self.in_other_rules: set[str] = set()  # classes and ids, which those rules may bring back into view

    def add(self, css: str) -> None:
        depth = 0
        text = ""
        selectors = ""
        for token in re.split("([{}])", _COMMENT.sub("", css)):
            if token == "{":
                depth += 1
                selectors = text.rpartition(";")[2]
            elif token == "}":
                self._add_rule(selectors, _parse(text), is_conditional=depth > 1)
                selectors = ""
                depth -= 1
            else:
                text = token

    def style_of(self, tag: str, attributes: Mapping[str, str]) -> Style:
        names = [f".{name}" for name in attributes.get("class", "").split()]
        names.append(f"#{attributes.get('id', '')}")
        style = dict(self.rules.get(tag, {}))
        for name in names:
            if name not in self.in_other_rules:
                style |= self.rules.get(name, {}) | self.rules.get(tag + name, {})
        return style | _parse(attributes.get("style", ""))

    def _add_rule(self, selectors: str, style: Style, is_conditional: bool) -> None:
        for selector in map(str.strip, selectors.split(",")):
            if _SIMPLE_SELECTOR.fullmatch(selector) and not is_conditional:
                self.rules.setdefault(selector, {}).update(style)
            elif style.keys() - {"font-family"}:
                self.in_other_rules.update(re.findall(r"[.#][\w-]+", selector))


def _parse(declarations: str) -> Style:
    style = {}
    for declaration in declarations.lower().split(";"):
        name, _, value = declaration.partition(":")
        if name.strip() in _PROPERTIES:
            style[name.strip().removesuffix("-line")] = value.partition("!")[0].strip(" \t\r\n'\"")
    return style
