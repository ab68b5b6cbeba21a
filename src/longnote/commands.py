"""The table of commands. The command line, the Python functions, `status` and `erase` are all built from it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from longnote.settings import Settings


@dataclass(frozen=True)
class Command:
    """A command, found by name so that listing it loads neither torch nor Ray.

    Its module has a function of the command's name, from settings to a summary, and may have `describe`, from
    the summary to a message. If its result can forget a patient, it also has `forget`, which `erase` calls in place
    of deleting the result. The `settings` module beside it has the class, such as `EmbedSettings`.
    """

    name: str
    module: str
    writes: str | None = None  # the folder under --out that holds its result
    can_forget: bool = False

    @property
    def settings(self) -> type[Settings]:
        module = import_module(f"longnote.{self.module.rpartition('.')[0]}.settings")
        return getattr(module, f"{self.name.title()}Settings")

    @property
    def function(self) -> Callable[[Any], dict[str, Any]]:
        excepthook = sys.excepthook  # importing Ray replaces it
        try:
            return getattr(import_module(f"longnote.{self.module}"), self.name)
        finally:
            sys.excepthook = excepthook

    def forget(self, workspace: Any, remainder: Any) -> None:
        """Remove from the command's result all that the corpus `remainder` lacks."""
        import_module(f"longnote.{self.module}").forget(workspace, remainder)

    def describe(self, summary: dict[str, Any]) -> str:
        """The command's result in words, for the terminal."""
        describe = getattr(import_module(f"longnote.{self.module}"), "describe", None)
        return describe(summary) if describe else ""


COMMANDS = (
    Command("demo", "recipes.demo.command"),
    Command("ingest", "tasks.admin.ingest", writes="corpus"),
    Command("embed", "tasks.embed.command", writes="embed"),
    Command("identify", "tasks.identify.command", writes="identify"),
    Command("cohort", "tasks.ventilation.command", writes="cohort"),
    Command("pretrain", "tasks.pretrain.command", writes="pretrain"),
    Command("outcome", "tasks.outcome.command", writes="outcome"),
    Command("predict", "tasks.outcome.predict", writes="predict"),
    Command("reproduce", "recipes.reproduce.command"),
    Command("audit", "tasks.audit.command", writes="audit"),
    Command("similar", "tasks.similar.command", writes="similar"),
    Command("index", "tasks.search.indexing", writes="index", can_forget=True),
    Command("search", "tasks.search.command", writes="search"),
    Command("serve", "app.command"),
    Command("erase", "tasks.admin.erase"),
    Command("status", "tasks.admin.status"),
    Command("doctor", "tasks.doctor.command"),
)
FOLDERS = {command.name: command.writes for command in COMMANDS if command.writes}


def run_command(name: str, /, **options: Any) -> dict[str, Any]:
    """Run a command with these settings, and return its summary."""
    command = next(command for command in COMMANDS if command.name == name)
    return command.function(command.settings.load(**options))
