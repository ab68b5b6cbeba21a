"""Runs on a Ray that the calling program started."""

import logging
import os

from longnote.engine.on_demand import Runtime
from longnote.engine.sweep import attempt_trials
from longnote.errors import SHOW_ERRORS
from longnote.io.storage import Location
from tests.support.host import state


def test_a_sweep_leaves_the_host_as_it_was_and_logs_a_shown_message_without_returning_it(
    shared_ray, tmp_path, caplog
):
    def quote(text):
        os.environ[SHOW_ERRORS] = "1"  # in this trial's worker, which ends with the sweep
        raise ValueError(text)

    for name in ("ray", "ray.data", "ray.train", "ray.tune", "transformers"):
        caplog.set_level(logging.INFO, name)
    before = state()
    with Runtime() as runtime:
        assert not logging.getLogger("ray.tune").isEnabledFor(logging.ERROR)
        failures = attempt_trials(runtime, quote, ["confided"], [{"CPU": 1}], 1, Location.parse(tmp_path))
    assert state() == before
    assert "ValueError" in failures["confided"] and "confided" not in failures["confided"]
    assert "confided" in caplog.text
