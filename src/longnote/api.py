"""Make each command's Python function from its settings."""

from collections.abc import Callable
from typing import Any

from longnote.commands import Command, run_command
from longnote.settings import PathLike


def function_for(command: Command) -> Callable[..., dict[str, Any]]:
    """A function that takes the command's settings as arguments, runs it, and returns its summary."""
    declared = command.settings

    def run(*arguments: Any, config: PathLike | None = None, **options: Any) -> dict[str, Any]:
        given = dict(zip(declared.arguments, arguments, strict=False))
        return run_command(command.name, config=config, **given, **options)

    return run
