"""The embedded Ray, in processes of its own."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil

import longnote
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, write_csv
from tests.support.reference import Reference


def processes_marked(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("MARK") == mark and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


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
    command += ["--model", tiny_model(), "--cpus", "1", "--window", "64", "--stride", "4"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment |= {"MARK": mark, "SPT_NOENV": "1"}  # or Ray's process titles overwrite the mark

    with subprocess.Popen(command, env=environment) as driver:
        wait_until(lambda: any(out.glob("store/notes/*/*.parquet")) or driver.poll() is not None)
        driver.send_signal(signal.SIGSTOP)
        running = processes_marked(mark)
        addresses = addresses_of(running)
        driver.kill()
    assert {"raylet", "gcs_server"} <= {process.name() for process in running}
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
    sample = {row["note_id"]: reference.note(row["text"], window=64, stride=4) for row in rows[::15]}
    found = read_vectors(out)
    assert len(found) == 60
    assert_same_vectors({key: found[key] for key in sample}, sample)
