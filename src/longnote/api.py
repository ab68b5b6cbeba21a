"""Make each command's Python function from its settings, and the type stub that editors and mypy read."""

from collections.abc import Callable, Sequence
from datetime import date
from inspect import Parameter, Signature
from textwrap import fill
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from longnote.commands import COMMANDS, Command, run_command
from longnote.corpus.memory import IN_MEMORY
from longnote.keywords import naming_keywords
from longnote.settings import AS_PATH, Settings

# The library's classes and functions, by the module that defines each.
LIBRARY = {
    "Encoder": "longnote.encoders.encoder",
    "EncodeBatch": "longnote.encoders.encoder",
    "read_vectors": "longnote.tasks.embed.vectors",
    "Matcher": "longnote.engine.matching.matcher",
    "Index": "longnote.tasks.search.index",
    "OutcomeModel": "longnote.tasks.outcome.model",
    "InputError": "longnote.errors",
}
_STUB_HEAD = """\
# Written by `make stub` from the commands' settings. Do not edit it.
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, Protocol

from longnote.settings import PathLike
{imports}

__version__: str

class _Table(Protocol):  # a pandas DataFrame, an Arrow table or a Ray Dataset
    @property
    def columns(self) -> Any: ...
"""


def function_for(command: Command) -> Callable[..., dict[str, Any]]:
    """A function that takes the command's settings as arguments, runs it, and returns its summary."""
    declared = command.settings

    @naming_keywords()
    def run(*arguments: Any, **options: Any) -> dict[str, Any]:
        if len(arguments) > len(declared.arguments):
            raise TypeError(f"{command.name}() takes {len(declared.arguments)} positional arguments at most")
        return run_command(command.name, **dict(zip(declared.arguments, arguments, strict=False)), **options)

    settings = [
        fill(f"{name}: {field.description}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, field in declared.model_fields.items()
    ]
    run.__doc__ = "\n".join([f"{declared.__doc__} Returns its summary.\n\nArgs:", *settings])
    run.__module__, run.__name__, run.__qualname__ = "longnote", command.name, command.name
    run.__signature__ = Signature(_parameters(declared))  # type: ignore[attr-defined]
    return run


def stub() -> str:
    """The text of `longnote/__init__.pyi`."""
    imports = "\n".join(f"from {module} import {name} as {name}" for name, module in LIBRARY.items())
    functions = []
    for command in COMMANDS:
        lines = [f"{p.name}: {p.annotation} = {p.default!r}" for p in _parameters(command.settings)]
        lines.insert(len(command.settings.arguments), "*")
        listed = "".join(f"    {line},\n" for line in lines)
        functions.append(
            f'def {command.name}(\n{listed}) -> dict[str, Any]:\n    """{command.settings.__doc__}"""\n'
        )
    return "\n".join([_STUB_HEAD.format(imports=imports), *functions])


def _parameters(declared: type[Settings]) -> list[Parameter]:
    found = {
        "config": Parameter("config", Parameter.KEYWORD_ONLY, default=None, annotation="PathLike | None")
    }
    for name, field in declared.model_fields.items():
        kind = Parameter.POSITIONAL_OR_KEYWORD if name in declared.arguments else Parameter.KEYWORD_ONLY
        # A required setting may come from the config file instead.
        written = _written(field.annotation, field.metadata) + " | None" * field.is_required()
        found[name] = Parameter(
            name, kind, default=None if field.is_required() else field.default, annotation=written
        )
    first = [*declared.arguments, "out", *declared.common, "config"]
    return [found[name] for name in dict.fromkeys([*first, *found])]


def _written(annotation: Any, metadata: Sequence[Any] = ()) -> str:
    """The types that a setting accepts, which are wider than the one that it holds."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if AS_PATH in metadata:
        return "PathLike | _Table" if IN_MEMORY in metadata else "PathLike"
    if origin is Annotated:
        return _written(parts[0], parts[1:])
    if origin in (Union, UnionType):
        return " | ".join(map(_written, parts))
    if annotation is date:
        return "date | str"
    if origin is Literal:
        return f"Literal{list(parts)}"
    if origin is tuple:
        return f"{_written(parts[0])} | Sequence[{_written(parts[0])}]"
    return (
        "Mapping[str, Any]" if origin is dict else "None" if annotation is NoneType else annotation.__name__
    )
