"""Note and patient vectors from long clinical notes, on Ray.

Each command is a function of the same name. It takes the command's flags as keyword arguments and
returns its summary. They load on first use, so importing longnote loads neither torch nor Ray.
"""

from longnote.api import function_for
from longnote.commands import COMMANDS
from longnote.errors import InputError
from longnote.version import VERSION

__version__ = VERSION
__all__ = ["InputError", *(command.name for command in COMMANDS)]
globals().update({command.name: function_for(command) for command in COMMANDS})
