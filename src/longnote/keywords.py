"""Messages are written with flags. On its way to a Python caller, an error gets keywords in their place."""

import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, wraps
from typing import Any, Literal, TypeVar, get_args, get_origin

from longnote.commands import COMMANDS
from longnote.errors import InputError, StartError
from longnote.settings import type_parts

_Public = TypeVar("_Public", bound=Callable[..., Any])

_QUOTED = r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*")"""
_SHELL_COMMAND = r"`[^`\n]*`"
_NAME_IN_A_PATH = r"/[^/:.,;'\n]*(?=/|\.\w)"
_END = r"(?=[.,;:)]*(?:\s|$))"
_FLAG = rf"(?<![^\s(])--(?P<flag>[a-z][a-z-]*)(?:(?P<gap>[ =])(?P<word>{_QUOTED}|(?!--|/)\S+?))?{_END}"


def naming_keywords(**renamed: str) -> Callable[[_Public], _Public]:
    """Mark a function or class of the Python API, so that its errors say `replace=True` and not `--replace`.

    `renamed` gives the parameter of any setting that goes by another name here.
    """

    def mark(public: Any) -> Any:
        if not isinstance(public, type):
            return _translating(public, renamed)
        for name, member in list(vars(public).items()):
            if name.startswith("_") and name != "__call__":
                continue
            if isinstance(member, classmethod):
                setattr(public, name, classmethod(_translating(member.__func__, renamed)))
            elif isinstance(member, property) and member.fget:
                setattr(public, name, member.getter(_translating(member.fget, renamed)))
            elif inspect.isfunction(member):
                setattr(public, name, _translating(member, renamed))
        return public

    return mark


def with_keywords(message: str, given: Iterable[str] = (), renamed: Mapping[str, str] | None = None) -> str:
    """Put keywords for the flags in a message. Paths, quoted values, shell commands and what was `given` stay."""
    own_words = [re.escape(text) for text in given if "--" in text and text.strip("- ") and text in message]
    pattern = "|".join([*own_words, _QUOTED, _SHELL_COMMAND, _NAME_IN_A_PATH, _FLAG])
    pieces = []
    position = 0
    for found in re.finditer(pattern, message):
        if found["flag"] and (keyword := _keyword(found, renamed or {})):
            text, end = keyword
            pieces += [message[position : found.start()], text]
            position = end
    return "".join(pieces) + message[position:]


def _keyword(found: re.Match[str], renamed: Mapping[str, str]) -> tuple[str, int] | None:
    """What stands for a flag, and where the text that it replaces ends. None unless the flag is longnote's."""
    name = found["flag"].replace("-", "_")
    types = _types_by_setting()
    if name == "help":
        return "help()", found.end("flag")
    if bool in types.get(name, ()):
        return f"{name}=True", found.end("flag")
    if bool in types.get(name.removeprefix("no_"), ()):
        return f"{name.removeprefix('no_')}=False", found.end("flag")
    if name not in types:
        return None
    keyword = renamed.get(name, name)
    if value := _value(found, types[name]):
        return f"{keyword}={value}", found.end()
    return f"{keyword}=", found.end("flag")


def _value(found: re.Match[str], types: list[Any]) -> str | None:
    """The word after a flag, as Python would have it. None if the sentence just goes on."""
    word = found["word"] or ""
    choices = [choice for part in types if get_origin(part) is Literal for choice in get_args(part)]
    is_prose = found["gap"] == " " and word.isalpha() and word.islower() and word not in [*choices, "none"]
    if not word or is_prose or "://" in word:
        return None
    is_number = (int in types or float in types) and re.fullmatch(r"[\d.]+", word)
    return word if is_number or word[0] in "'\"" else f'"{word}"'


@cache
def _types_by_setting() -> dict[str, list[Any]]:
    types: dict[str, list[Any]] = {"config": [str]}
    for command in COMMANDS:
        for name, field in command.settings.model_fields.items():
            types.setdefault(name, []).extend(type_parts(field.annotation))
    return types


def _translating(function: Callable[..., Any], renamed: Mapping[str, str]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (InputError, StartError) as error:
            if _is_outermost_call():
                error.args = (with_keywords(str(error), _texts_in([arguments, options]), renamed),)
            raise

    return call


def _is_outermost_call() -> bool:
    """The command line and the pages use the same classes, and their messages keep the flags."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None)]
    return not any(module.startswith("longnote.") and module != __name__ for module in modules)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, os.PathLike | str):
        yield from os.fspath(value).split("/")  # by name, since a message has the path made absolute
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
