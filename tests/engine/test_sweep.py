from threading import Timer

import pyarrow as pa

from longnote.engine import sweep
from longnote.io.storage import Location


def test_a_result_that_shared_storage_shows_late_is_no_failure(tmp_path, monkeypatch):
    file = Location.parse(tmp_path) / "result.parquet"
    late = Timer(0.2, file.write_table, [pa.table({"score": [1]})])
    monkeypatch.setattr(sweep, "run_on_tune", lambda *arguments: late.start() or {})
    trials = sweep.Sweep(lambda trial: file, file.parent)
    trials.run(print, ["trial"], [], None)
    assert (trials.failures, list(trials.results(["trial"]))) == ({}, ["trial"])
