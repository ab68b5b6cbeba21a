"""Note and patient vectors from long clinical notes, on Ray.

Each command is a function of the same name. It takes the command's flags as keyword arguments and
returns its summary. They load on first use, so importing longnote loads neither torch nor Ray.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from longnote.errors import InputError
from longnote.version import VERSION

if TYPE_CHECKING:
    from longnote.pipeline.audit import audit
    from longnote.pipeline.cohort import cohort
    from longnote.pipeline.demo import demo
    from longnote.pipeline.embed import embed
    from longnote.pipeline.erase import erase
    from longnote.pipeline.identify import identify
    from longnote.pipeline.ingest import ingest
    from longnote.pipeline.outcome import outcome
    from longnote.pipeline.predict import predict
    from longnote.pipeline.pretrain import pretrain
    from longnote.pipeline.reproduce import reproduce
    from longnote.pipeline.similar import similar
    from longnote.pipeline.status import status

__version__ = VERSION
__all__ = [
    "InputError",
    "audit",
    "cohort",
    "demo",
    "embed",
    "erase",
    "identify",
    "ingest",
    "outcome",
    "predict",
    "pretrain",
    "reproduce",
    "similar",
    "status",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        excepthook = sys.excepthook  # importing Ray replaces it
        try:
            return getattr(import_module(f"longnote.pipeline.{name}"), name)
        finally:
            sys.excepthook = excepthook
    raise AttributeError(f"module 'longnote' has no attribute '{name}'")
