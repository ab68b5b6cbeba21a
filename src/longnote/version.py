"""The versions of longnote and of the libraries that it runs on."""

from functools import cache
from importlib.metadata import version

VERSION = "0.2.0"
library_version = cache(version)
