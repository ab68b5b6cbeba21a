"""A program whose calls of longnote fail or are stopped. It fails itself if they leave a trace in it.

Its arguments are the notes, the folder to write and a model.
"""

import faulthandler
import io
import logging
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import longnote
from longnote.cli import main
from tests.support.processes import processes_marked, wait_until


def state():
    """What a library could change for the whole process."""
    import ray.data
    import transformers.models.bert.modeling_bert  # its imports add warning filters of their own

    names = ["", "longnote", "ray", "ray.data", "ray.train", "ray.tune", "transformers"]
    loggers = {name: logging.getLogger(name) for name in names}
    return {
        "levels": {name: logger.level for name, logger in loggers.items()},
        "handlers": {name: [(h, h.formatter) for h in logger.handlers] for name, logger in loggers.items()},
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "excepthook": sys.excepthook,
        "faulthandler": faulthandler.is_enabled(),
        "warnings": list(warnings.filters),
        "bars": not getattr(transformers.logging.tqdm([], file=io.StringIO()), "disable", True),
        "data": repr(ray.data.DataContext.get_current()),
        "environment": dict(os.environ),
    }


def signal_when(condition, *numbers):
    def send():
        wait_until(condition)
        for number in numbers:
            os.kill(os.getpid(), number)

    threading.Thread(target=send, daemon=True).start()


def raylet_runs():
    with suppress(psutil.Error):
        return any(child.name() == "raylet" for child in psutil.Process().children())


def run(notes, out, model):
    terms = []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    signal.signal(signal.SIGTERM, lambda number, frame: terms.append(number))
    embed = longnote.embed
    assert sys.excepthook is sys.__excepthook__
    before = state()

    def check(expected):
        assert processes_marked(os.environ["MARK"]) == [psutil.Process()]
        assert longnote.status(out=out)["embed"]["state"] == expected
        assert (changed := {name: now for name, now in state().items() if now != before[name]}) == {}, changed

    command = ["embed", notes, "--out", out, "--model", model, "--cpus", "1", "--workers", "1"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match=r"^1$"):
        patch.setenv("RAY_gcs_server_port_wait_time_s", "0")
        main(command)
    check("failed")

    signal_when(raylet_runs, signal.SIGTERM)
    with pytest.raises(SystemExit, match=r"^143$"):
        main(command)
    check("interrupted")

    signal_when(lambda: any(Path(out).glob("store/notes/*/*.parquet")), signal.SIGTERM, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        embed(notes, out=out, model=model, cpus=1, workers=1, window=64, stride=16)
    check("interrupted")
    assert terms == [signal.SIGTERM]


if __name__ == "__main__":
    run(*sys.argv[1:])
