"""Make a command's flags from its settings, so that each is declared once."""

import inspect
import logging
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from longnote.settings import Settings

log = logging.getLogger(__name__)

_FIRST = (
    "name",
    "paper",
    "notes",
    "mimic_dir",
    "out",
    "config",
    "labels",
    "fitted",
    "examples",
    "method",
    "encoder",
    "model",
    "pooling",
    "device",
    "precision",
    "dry_run",
)


def with_options_of(declared: type[Settings], command: Callable[..., None]) -> Callable[..., None]:
    """Values reach the settings as text, or None if not given: checks and defaults live there alone."""
    config = FieldInfo(
        annotation=str, default=None, description="A YAML file of settings. A flag overrides it."
    )
    fields = {"config": config, **declared.model_fields}
    # Mappings can be written only in a config file.
    names = [name for name, field in fields.items() if get_origin(field.annotation) is not dict]
    names.sort(key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST))
    parameters = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_flag(name, fields[name])
        )
        for name in names
    ]

    def run(**flags: Any) -> None:
        command(
            **{name: _value(name, fields[name], given) for name, given in flags.items() if given is not None}
        )

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _value(name: str, field: FieldInfo, given: Any) -> Any:
    if not isinstance(given, list) or _is_repeatable(field):
        return given
    if len(given) > 1:
        log.warning(
            "--%s was given %d times, and takes one value. The last counts.",
            name.replace("_", "-"),
            len(given),
        )
    return None if given[-1] == "" and field.default is None else given[-1]


def _is_repeatable(field: FieldInfo) -> bool:
    return "tuple[" in str(field.annotation)


def _flag(name: str, field: FieldInfo) -> Any:
    if field.is_required() or name == "notes":
        return Annotated[
            str | None, typer.Argument(help=field.description, metavar=name.upper(), show_default=False)
        ]
    flag = "--" + name.replace("_", "-")
    if field.annotation is bool:
        help_text = f"{field.description} Default: {'on' if field.default else 'off'}."
        return Annotated[
            bool | None, typer.Option(f"{flag}/--no-{flag[2:]}", help=help_text, show_default=False)
        ]
    is_repeatable = _is_repeatable(field)
    default = ", ".join(map(str, field.default or ())) if is_repeatable else field.default
    help_text = f"{field.description}" + ("" if default in (None, "") else f" Default: {default}.")
    metavar = "|".join(_choices(field.annotation)) or name.rpartition("_")[2].upper()
    option = typer.Option(flag, help=help_text, metavar=metavar, show_default=False)
    return Annotated[list[str] | None, option]  # a list even for one value, so that a repeat is seen


def _choices(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else _choices(argument)
