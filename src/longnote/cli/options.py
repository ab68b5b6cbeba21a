"""Make a command's flags and help from its settings, so that each is declared once."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand

from longnote.errors import InputError
from longnote.settings import Settings, type_parts

_CONFIG = FieldInfo(annotation=str, default=None, description="A YAML file of settings. A flag overrides it.")
_COMMON, _OTHER = "Common options", "More options"


class PanelledHelp(TyperCommand):
    """Help in plain text, with a heading for each panel of flags."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or _COMMON
            if record := parameter.get_help_record(ctx):
                panels.setdefault(title, []).append((record[0].removesuffix(" <str>"), record[1]))
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)


def with_options_of(declared: type[Settings], command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a function so that Typer gives it the settings' flags. Checks and defaults stay with the settings."""
    fields = {"config": _CONFIG, **declared.model_fields}
    common = [*declared.arguments, "out", *declared.common, "config"]
    # From the command's own settings to the most general. Mappings can be written only in a config file.
    panels = dict.fromkeys(common, _COMMON)
    for group in declared.__mro__:
        for name in vars(group).get("__annotations__", {}):
            if name in fields and get_origin(fields[name].annotation) is not dict:
                panels.setdefault(name, vars(group).get("panel", _OTHER))

    def run(**flags: Any) -> None:
        command(
            **{name: _value(name, fields[name], given) for name, given in flags.items() if given is not None}
        )

    run.__annotations__ = {
        name: _argument(name, fields[name])
        if name in declared.arguments
        else _flag(name, fields[name], panel)
        for name, panel in panels.items()
    }
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in run.__annotations__.items()
    ]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return run


def _value(name: str, field: FieldInfo, given: Any) -> Any:
    if not isinstance(given, list) or _is_repeatable(field):
        return given
    flag = name.replace("_", "-")
    if field.annotation is bool:
        if len(set(given)) > 1:
            raise InputError(f"--{flag} and --no-{flag} contradict each other. Give one of them.")
    elif len(given) > 1:
        raise InputError(f"--{flag} takes one value, and was given {len(given)} times. Give it once.")
    return None if given[0] == "" and field.default is None else given[0]


def _is_repeatable(field: FieldInfo) -> bool:
    return any(get_origin(part) is tuple for part in type_parts(field.annotation))


def _argument(name: str, field: FieldInfo) -> Any:
    argument = typer.Argument(
        help=field.description, metavar=name.upper(), show_default=False, rich_help_panel="Arguments"
    )
    return Annotated[str | None, argument]


def _flag(name: str, field: FieldInfo, panel: str) -> Any:
    """Each flag is parsed as a list, even if it takes one value, so that a repeat is seen."""
    flag = "--" + name.replace("_", "-")
    option = partial(typer.Option, show_default=False, rich_help_panel=panel)
    if field.annotation is bool:
        help_text = f"{field.description} Default: {'on' if field.default else 'off'}."
        return Annotated[list[bool] | None, option(f"{flag}/--no-{flag[2:]}", help=help_text)]
    default = ", ".join(map(str, field.default or ())) if _is_repeatable(field) else field.default
    help_text = f"{field.description}" + ("" if default in (None, "") else f" Default: {default}.")
    choices = [
        word
        for part in type_parts(field.annotation)
        if get_origin(part) is Literal
        for word in get_args(part)
    ]
    metavar = "|".join(choices) or name.rpartition("_")[2].upper()
    return Annotated[list[str] | None, option(flag, help=help_text, metavar=metavar)]
