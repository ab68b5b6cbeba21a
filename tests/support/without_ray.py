"""Tell whether a command starts Ray, without paying for the start."""

from contextlib import contextmanager
from unittest.mock import patch

from longnote.engine.on_demand import Runtime


class RayStarted(BaseException):
    pass


@contextmanager
def without_ray():
    """Hide the shared Ray, and raise `RayStarted` in place of starting one."""
    with (
        patch("longnote.engine.on_demand.has_cluster", return_value=False),
        patch.object(Runtime, "start", side_effect=RayStarted),
    ):
        yield
