"""Note and patient vectors from long clinical notes, in memory or on Ray.

`Encoder`, `Matcher`, `Index`, `OutcomeModel` and `read_vectors` work in the calling process. Each command, such as
`embed`, is a function that takes the command's flags as keywords and returns its summary. All of them load on first
use, so importing longnote loads neither torch nor Ray.
"""

from importlib import import_module
from typing import Any

from longnote.api import LIBRARY, function_for
from longnote.commands import COMMANDS
from longnote.version import VERSION

__version__ = VERSION
_COMMANDS = {command.name: command for command in COMMANDS}
__all__ = [*LIBRARY, *_COMMANDS]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'longnote' has no attribute '{name}'")
    found = (
        function_for(_COMMANDS[name]) if name in _COMMANDS else getattr(import_module(LIBRARY[name]), name)
    )
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
