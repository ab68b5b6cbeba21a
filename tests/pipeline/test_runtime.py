"""The embedded Ray, in processes of its own."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import longnote
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, write_csv
from tests.support.reference import Reference
from tests.support.studies import themed_notes


def own_environment(mark):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return environment | {"MARK": mark, "SPT_NOENV": "1"}  # or Ray's process titles overwrite the mark


def processes_marked(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("MARK") == mark and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def name_of(process):
    with suppress(psutil.Error):
        yield process.name()


def addresses_of(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.Error):
            addresses |= {
                end.ip for link in process.net_connections("tcp") for end in (link.laddr, link.raddr) if end
            }
    return addresses


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_killed_run_resumes_and_ray_stays_on_loopback_and_ends_with_the_command(tiny_model, tmp_path):
    rows = [row | {"text": row["text"] + f" {i} x" * 300} for i, row in enumerate(letter_notes(60, 30))]
    out, mark = tmp_path / "out", uuid.uuid4().hex
    command = [sys.executable, "-m", "longnote", "embed", write_csv(tmp_path / "n.csv", rows), "--out", out]
    command += ["--model", tiny_model(), "--cpus", "1", "--window", "64", "--stride", "16"]
    environment = own_environment(mark)

    with subprocess.Popen(command, env=environment) as driver:
        wait_until(lambda: any(out.glob("store/notes/*/*.parquet")) or driver.poll() is not None)
        driver.send_signal(signal.SIGSTOP)
        running = processes_marked(mark)
        names = {name for process in running for name in name_of(process)}
        addresses = addresses_of(running)
        [head] = [process.environ() for process in running if "gcs_server" in name_of(process)]
        assert (
            "type: local" in Path(head["HOME"], "ray_bootstrap_config.yaml").read_text()
        )  # or it asks the cloud
        assert (head["RAY_USAGE_STATS_ENABLED"], head["RAY_USAGE_STATS_REPORT_URL"]) == ("0", "")
        driver.kill()
    assert {"raylet", "gcs_server"} <= names
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"} and addresses
    wait_until(lambda: not processes_marked(mark))
    interrupted = longnote.status(out=out)["embed"]
    assert interrupted["state"] == "interrupted"
    assert 0 < interrupted["notes_left"] < 60

    resumed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert processes_marked(mark) == []
    assert f"{interrupted['notes_left']} are left to encode" in resumed.stderr
    assert "tokens/s" in resumed.stderr
    reference = Reference(tiny_model())
    sample = {row["note_id"]: reference.note(row["text"], window=64, stride=16) for row in rows[::20]}
    found = read_vectors(out)
    assert len(found) == 60
    assert_same_vectors({key: found[key] for key in sample}, sample)


@pytest.mark.slow
def test_finished_trials_survive_a_kill(shared_ray, tmp_path):
    out, notes = tmp_path / "out", write_csv(tmp_path / "n.csv", themed_notes(60))
    command = [
        sys.executable,
        "-m",
        "longnote",
        "identify",
        notes,
        "--out",
        out,
        "--cpus",
        "1",
        "--seeds",
        "8",
    ]
    command += ["--encoder", "tfidf", "--pooling", "avg", "--classifier", "rf"]
    with subprocess.Popen(command, env=own_environment(mark := uuid.uuid4().hex)) as driver:
        wait_until(lambda: any(out.glob("cache/identify/trials/[!.]*")) or driver.poll() is not None)
        driver.kill()
    wait_until(lambda: not processes_marked(mark))
    finished = {path: path.stat().st_mtime_ns for path in out.glob("cache/identify/trials/[!.]*")}
    assert 0 < len(finished) < 16
    summary = longnote.identify(notes, out=out, seeds=8, encoder="tfidf", pooling="avg", classifier="rf")
    assert (summary["trials_run"], summary["trials_failed"]) == (16 - len(finished), 0)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
