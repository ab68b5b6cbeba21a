"""Stop a writer between two changes to its files, as a kill would."""

from itertools import count

from longnote.io.storage import Location


class Killed(BaseException):
    pass


def kill_at(patch, step):
    """Raise `Killed` in place of each move or deletion, once `step` of them are done."""
    steps = count()
    for name in ("move_to", "delete"):

        def act(*arguments, real=getattr(Location, name)):  # noqa: B008
            if next(steps) >= step:
                raise Killed
            real(*arguments)

        patch.setattr(Location, name, act)
