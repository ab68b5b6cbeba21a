"""The command line: arguments in, messages out."""

import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any

import typer

import longnote
from longnote.cli import messages
from longnote.cli.options import with_options_of
from longnote.cli.signals import stopping_on_signals
from longnote.errors import InputError, StartError
from longnote.pipeline import settings
from longnote.settings import Settings

# A command's help, its settings, and how its result is put into words.
_COMMANDS: dict[str, tuple[str, type[Settings], Callable[[Any], str]]] = {
    "demo": ("Run every command on generated notes.", settings.DemoSettings, messages.demo),
    "ingest": ("Read a notes table into a corpus.", settings.IngestSettings, messages.nothing),
    "embed": ("Turn notes into note and patient vectors.", settings.EmbedSettings, messages.embed),
    "identify": ("Run the patient-note identification study.", settings.IdentifySettings, messages.identify),
    "cohort": (
        "Build the ventilation cohort from MIMIC-III.",
        settings.CohortCommandSettings,
        messages.nothing,
    ),
    "pretrain": ("Pretrain a language model on notes.", settings.PretrainSettings, messages.nothing),
    "outcome": ("Fit and compare models of binary outcomes.", settings.OutcomeSettings, messages.outcome),
    "predict": ("Score patients with a saved outcome model.", settings.PredictSettings, messages.nothing),
    "reproduce": (
        "Run the Clinical XLNet paper, cohort to report.",
        settings.ReproduceSettings,
        messages.reproduce,
    ),
    "audit": ("Find notes that may be misfiled.", settings.AuditSettings, messages.audit),
    "similar": ("Find similar patients.", settings.SimilarSettings, messages.similar),
    "erase": (
        "Remove patients, and all that was made from their notes.",
        settings.EraseSettings,
        messages.erase,
    ),
    "status": ("Show what is done, what is left and what failed.", settings.FolderSettings, messages.status),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 2 when the input or settings are at fault, 130 or 143 when stopped, else 1."""
    # Typer's own tracebacks can show local variables, and those hold notes.
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(help="Note and patient vectors from long clinical notes, on Ray.")(_common_options)
    for name, (description, declared, describe) in _COMMANDS.items():
        app.command(name, help=description)(with_options_of(declared, _runner(name, describe)))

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


def _runner(name: str, describe: Callable[[Any], str]) -> Callable[..., None]:
    def run(**options: Any) -> None:
        result = getattr(longnote, name)(**options)
        if text := describe(result):
            print(text)
        if result.get("trials_failed"):
            raise typer.Exit(1)

    return run


def _show_version(wanted: bool) -> None:
    if wanted:
        print(longnote.__version__)
        raise typer.Exit


def _common_options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    pass
