"""How settings are declared and loaded. A field is at once a flag, a YAML key and a keyword argument."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError
from pydantic_core import ErrorDetails

from longnote.errors import InputError, without_credentials

PathLike = str | os.PathLike[str]

DEFAULT_MEMORY_GB = 2.0

_T = TypeVar("_T")


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_distinct_list(value: object) -> object:
    values = value if isinstance(value, list | tuple) else [value]
    return [item for i, item in enumerate(values) if item not in values[:i]]


# A path, URI or hub id. Not a `Path`, which would fold the `//` of a URI. Reports get it without keys.
Place = Annotated[str, BeforeValidator(_as_text), PlainSerializer(without_credentials, when_used="json")]

# A repeatable flag; one value stands for a list of one.
Several = Annotated[tuple[_T, ...], BeforeValidator(_as_distinct_list)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def load(cls, config: PathLike | None = None, **overrides: Any) -> Self:
        """Settings from a YAML file, overridden by the arguments that are not None."""
        values = read_yaml(config) if config is not None else {}
        values |= {name: value for name, value in overrides.items() if value is not None}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(" ".join(cls._explain(problem) for problem in error.errors())) from None

    @classmethod
    def _explain(cls, problem: ErrorDetails) -> str:
        name = ".".join(part for part in problem["loc"] if isinstance(part, str) and part.isidentifier())
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            return f"Unknown setting '{name}'. " + (f"Did you mean '{close[0]}'?" if close else "See --help.")
        if problem["type"] == "missing":
            return f"The setting '{name}' is required: give it on the command line or in --config."
        reason = problem["msg"].removeprefix("Value error, ")
        return f"Bad value {problem['input']!r} for '{name}': {reason}." if name else f"{reason}."


def read_yaml(path: PathLike) -> dict[str, Any]:
    try:
        values = yaml.safe_load(Path(path).read_bytes()) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}. Check --config.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise InputError(f"The config file {path} is not valid YAML{where}. Correct it.") from None
    if not isinstance(values, dict):
        raise InputError(f"The config file {path} must hold `setting: value` lines.")
    return {str(name).replace("-", "_"): value for name, value in values.items()}
