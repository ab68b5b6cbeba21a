"""How settings are declared and loaded. A field is at once a flag, a YAML key and a keyword argument."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError
from pydantic_core import ErrorDetails

from longnote.errors import InputError, is_label, without_credentials

PathLike = str | os.PathLike[str]

DEFAULT_MEMORY_GB = 2.0

_T = TypeVar("_T")


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _refuse_prose(where: str) -> str:
    looks_like_a_path = re.fullmatch(
        r"\S*|(\w+://|[/~]|\.\.?/)[^\n]*|[^\n]*(\.[a-z]\w{1,7}|\*)", where, re.IGNORECASE
    )
    if not looks_like_a_path and not os.path.exists(where):  # noqa: PTH110 - Path raises if the name is long
        raise ValueError("no file or folder has this name. Give a path, and not the text of a note")
    return where


def _refuse_number(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError("an id is text, so that 007 stays 007. Put it in quotes")
    return value


def _as_distinct_list(value: object) -> object:
    values = value if isinstance(value, list | tuple) else [value]
    return [item for i, item in enumerate(values) if item not in values[:i]]


AS_PATH = BeforeValidator(_as_text)
# A path, URI or hub id. Not a `Path`, which would fold the `//` of a URI. Reports get it without keys.
PathOrUri = Annotated[str, AS_PATH, PlainSerializer(without_credentials, when_used="json")]

# A place that is read. Notes are sometimes passed where their file was meant, and later errors quote a path.
InputPath = Annotated[PathOrUri, AfterValidator(_refuse_prose)]
Id = Annotated[str, BeforeValidator(_refuse_number)]
# A repeatable flag; one value stands for a list of one.
Several = Annotated[tuple[_T, ...], BeforeValidator(_as_distinct_list)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
    panel: ClassVar[str]  # the heading in --help of the settings that this class declares
    # Of a command's own class, whose docstring is its help:
    arguments: ClassVar[tuple[str, ...]] = ()  # the settings that may be given by position
    common: ClassVar[tuple[str, ...]] = ()  # those that --help lists first

    @classmethod
    def load(cls, config: PathLike | None = None, **overrides: Any) -> Self:
        """Settings from a YAML file, overridden by the arguments.

        None overrides a setting that may be unset. For any other setting it means that none was given.
        """
        values = read_yaml(config) if config is not None else {}
        values |= {
            name: value for name, value in overrides.items() if value is not None or cls._may_be_unset(name)
        }
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(" ".join(cls._explain(problem) for problem in error.errors())) from None

    @classmethod
    def _may_be_unset(cls, name: str) -> bool:
        return name != "notes" and name in cls.model_fields and cls.model_fields[name].default is None

    @classmethod
    def _explain(cls, problem: ErrorDetails) -> str:
        name = ".".join(part for part in problem["loc"] if isinstance(part, str) and part.isidentifier())
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            return f"Unknown setting '{name}'. " + (f"Did you mean '{close[0]}'?" if close else "See --help.")
        if problem["type"] == "missing":
            return f"The setting '{name}' is required: give it by itself, or in the file of --config."
        reason = problem["msg"].removeprefix("Value error, ")
        return f"Bad value {_shown(problem['input'])} for '{name}': {reason}." if name else f"{reason}."


def type_parts(annotation: Any) -> list[Any]:
    """A setting's type, and every type within it."""
    return [annotation, *(part for argument in get_args(annotation) for part in type_parts(argument))]


def _shown(value: object) -> str:
    """The value if it cannot be a note, and otherwise its type."""
    is_safe = value is None or isinstance(value, int | float) or (isinstance(value, str) and is_label(value))
    return repr(value) if is_safe else f"(a {type(value).__name__}, not shown)"


class _RepeatedKeyError(Exception):
    pass


class _ConfigLoader(yaml.SafeLoader):
    """Refuses a key that a mapping gives twice, where PyYAML would silently keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            name = key.value.replace("-", "_")
            line = key.start_mark.line + 1
            if name in lines:
                raise _RepeatedKeyError(
                    f"the key {_shown(key.value)} twice, on lines {lines[name]} and {line}"
                )
            lines[name] = line
        return mapping


def read_yaml(path: PathLike) -> dict[str, Any]:
    """Read a config file into settings by name. Hyphens in a name become underscores."""
    try:
        values = yaml.load(Path(path).read_bytes(), _ConfigLoader) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}. Check --config.") from None
    except _RepeatedKeyError as error:
        raise InputError(f"The config file {path} gives {error}. Keep one of them.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise InputError(f"The config file {path} is not valid YAML{where}. Correct it.") from None
    if not isinstance(values, dict):
        raise InputError(f"The config file {path} must hold `setting: value` lines.")
    return {str(name).replace("-", "_"): value for name, value in values.items()}
