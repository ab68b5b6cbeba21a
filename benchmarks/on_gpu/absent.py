"""Import longnote's models and trainers on a machine that lacks the packages of its settings and tables.

Those modules import pydantic, Arrow and DuckDB for types and for functions that the benchmark never calls. A
placeholder stands for such a package while they are imported, and only in them. Calling it later is an error.
"""

import builtins
from importlib import import_module
from types import ModuleType
from unittest.mock import patch

stood_in_for: set[str] = set()
_import = builtins.__import__


class _Placeholder(type):
    """A class that passes for a module, a base class, a decorator or a type."""

    def __new__(cls, name, bases=(), namespace=None, **options):
        return super().__new__(cls, name, bases, namespace or {})

    def __init__(cls, *arguments, **options):
        pass

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _Placeholder(f"{cls.__name__}.{name}")

    def __getitem__(cls, key):
        return cls

    def __iter__(cls):
        cls()  # refused once the imports are over
        return iter(())

    def __call__(cls, *arguments, **options):
        if builtins.__import__ is not _import_or_stand_in:
            raise ModuleNotFoundError(f"{cls.__name__} needs a package that is not installed.")
        return cls


def _import_or_stand_in(name, globals=None, locals=None, fromlist=(), level=0):
    try:
        return _import(name, globals, locals, fromlist, level)
    except ModuleNotFoundError as error:
        package = name.partition(".")[0]
        is_longnotes = (globals or {}).get("__name__", "").startswith("longnote")
        if not is_longnotes or package == "longnote" or (error.name or "").partition(".")[0] != package:
            raise
        stood_in_for.add(package)
        return _Placeholder(package)


def import_despite_absent(module: str) -> ModuleType:
    with patch.object(builtins, "__import__", _import_or_stand_in):
        return import_module(module)
