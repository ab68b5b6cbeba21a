"""The commands' settings classes under their first names. The nightly job of 0.1.0 imports one from here."""

from longnote.commands import COMMANDS
from longnote.io.settings import FolderSettings

_CLASSES = {command.settings.__name__: command.settings for command in COMMANDS}
globals().update(_CLASSES, FolderSettings=FolderSettings, CohortCommandSettings=_CLASSES["CohortSettings"])
