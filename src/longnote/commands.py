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
    the summary to a message. The `settings` module beside it has the class, such as `EmbedSettings`.

    `erase` deletes a command's result, unless it `can_forget`. The `forgetting` module beside it then has any of:

    - `result_stays(workspace, erasure)`: whether the result outlasts this erasure.
    - `forget(workspace, erasure)`: remove the patients from all that the command wrote, in place of that deletion.
    - `claims(workspace, database)`: what the command has on record about whose each note is.
    """

    name: str
    module: str
    writes: str | None = None  # the folder under --out that holds its result
    can_forget: bool = False
    unpublished: str | None = None  # a pattern of the files under --out that it writes in place
    nests: tuple[str, ...] = ()  # the output folders of their own that it keeps under --out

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

    def erase_hook(self, name: str) -> Callable[..., Any] | None:
        """A function of the command's `forgetting` module, if it has one of this name."""
        if not self.can_forget:
            return None
        return getattr(import_module(f"longnote.{self.module.rpartition('.')[0]}.forgetting"), name, None)

    def describe(self, summary: dict[str, Any]) -> str:
        """The command's result in words, for the terminal."""
        describe = getattr(import_module(f"longnote.{self.module}"), "describe", None)
        return describe(summary) if describe else ""


# The paper's job keeps a pretraining run for each of these methods, in a folder of that name.
PRETRAINING_RUNS = ("clinical_xlnet", "clinical_bert")

COMMANDS = (
    Command("demo", "recipes.demo.command"),
    Command("ingest", "tasks.admin.ingest", writes="corpus"),
    Command("embed", "tasks.embed.command", writes="embed", can_forget=True),
    Command("identify", "tasks.identify.command", writes="identify"),
    Command("cohort", "tasks.ventilation.command", writes="cohort"),
    Command("pretrain", "tasks.pretrain.command", writes="pretrain", can_forget=True),
    Command("adapt", "tasks.adapt.command", writes="adapt", can_forget=True),
    Command("outcome", "tasks.outcome.command", writes="outcome"),
    Command("predict", "tasks.outcome.predict", writes="predict"),
    Command("reproduce", "recipes.reproduce.command", nests=PRETRAINING_RUNS),
    Command(
        "audit",
        "tasks.audit.command",
        writes="audit",
        can_forget=True,
        unpublished=r"decisions/(log-)?\d+-[0-9a-f]{32}\.json",
    ),
    Command("similar", "tasks.search.similar", writes="similar"),
    Command(
        "index",
        "tasks.search.indexing",
        writes="index",
        can_forget=True,
        unpublished=r"index/((passages|charts|vectors)\.lance|topics)/.+",
    ),
    Command("search", "tasks.search.command", writes="search"),
    Command("find", "tasks.find.command", writes="find"),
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
