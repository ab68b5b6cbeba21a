"""The command line: arguments in, messages out."""

import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any

import typer

from longnote.cli.options import PanelledHelp, with_options_of
from longnote.cli.signals import stopping_on_signals
from longnote.commands import COMMANDS, Command, run_command
from longnote.errors import InputError, StartError
from longnote.version import VERSION


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line.

    Exits with 0 when done, 2 when the input or settings are at fault, 130 or 143 when stopped, else 1.
    """
    # Typer's own tracebacks can show local variables, and those hold notes.
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(help="Note and patient vectors from long clinical notes, on Ray.")(_common_options)
    for command in COMMANDS:
        declared = command.settings
        app.command(command.name, cls=PanelledHelp, help=declared.__doc__)(
            with_options_of(declared, _runner(command))
        )

    log, handler = logging.getLogger("longnote"), logging.StreamHandler()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with stopping_on_signals():
            typer.main.get_command(app)(arguments, prog_name="longnote")  # `app()` would set sys.excepthook
    except (InputError, StartError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _runner(command: Command) -> Callable[..., None]:
    def run(**options: Any) -> None:
        result = run_command(command.name, **options)
        if text := command.describe(result):
            print(text)
        raise typer.Exit(2 if result.get("faults") else 1 if result.get("trials_failed") else 0)

    return run


def _show_version(wanted: bool) -> None:
    if wanted:
        print(VERSION)
        raise typer.Exit


def _common_options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    pass
