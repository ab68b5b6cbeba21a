"""The embedded Ray, in processes of its own."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import longnote
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, write_csv
from tests.support.processes import processes_marked, wait_until
from tests.support.reference import Reference
from tests.support.studies import themed_notes

pytestmark = pytest.mark.cluster

SWEEP_FOR_TUNE = "--encoder tfidf --pooling avg --classifier dt --seeds 51"  # too many trials for the driver


def own_environment(mark):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return environment | {"MARK": mark, "SPT_NOENV": "1"}  # or Ray's process titles overwrite the mark


def name_of(process):
    with suppress(psutil.Error):
        yield process.name()


def names_marked(mark):
    return {name for process in processes_marked(mark) for name in name_of(process)}


def addresses_of(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.Error):
            addresses |= {
                end.ip for link in process.net_connections("tcp") for end in (link.laddr, link.raddr) if end
            }
    return addresses


def test_a_killed_run_resumes_and_ray_stays_on_loopback_and_ends_with_the_command(tiny_model, tmp_path):
    rows = [row | {"text": row["text"] + f" {i} x" * 300} for i, row in enumerate(letter_notes(60, 30))]
    out, mark = tmp_path / "out", uuid.uuid4().hex
    command = [sys.executable, "-m", "longnote", "embed", write_csv(tmp_path / "n.csv", rows), "--out", out]
    command += ["--model", tiny_model(), "--cpus", "1", "--workers", "1", "--window", "64", "--stride", "16"]
    environment = own_environment(mark)

    with subprocess.Popen(command, env=environment) as driver:
        wait_until(lambda: any(out.glob("store/notes/*/*.parquet")) or driver.poll() is not None)
        driver.send_signal(signal.SIGSTOP)
        running = processes_marked(mark)
        names = names_marked(mark)
        addresses = addresses_of(running)
        [head] = [process.environ() for process in running if "gcs_server" in name_of(process)]
        # Otherwise it asks the cloud.
        assert "type: local" in Path(head["HOME"], "ray_bootstrap_config.yaml").read_text()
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
    assert "logging.cc" not in resumed.stderr
    reference = Reference(tiny_model())
    sample = {row["note_id"]: reference.note(row["text"], window=64, stride=16) for row in rows[::20]}
    found = read_vectors(out)
    assert len(found) == 60
    assert_same_vectors({key: found[key] for key in sample}, sample)


@pytest.mark.slow
def test_finished_trials_survive_a_kill(shared_ray, tmp_path):
    out, notes = tmp_path / "out", write_csv(tmp_path / "n.csv", themed_notes(60))
    command = [sys.executable, "-m", "longnote", "identify", notes, "--out", out, "--cpus", "1"]
    command += SWEEP_FOR_TUNE.split()
    with subprocess.Popen(command, env=own_environment(mark := uuid.uuid4().hex)) as driver:
        wait_until(lambda: any(out.glob("cache/identify/trials/[!.]*")) or driver.poll() is not None)
        names = names_marked(mark)
        driver.kill()
    assert "raylet" in names
    wait_until(lambda: not processes_marked(mark))
    finished = {path: path.stat().st_mtime_ns for path in out.glob("cache/identify/trials/[!.]*")}
    assert 0 < len(finished) < 102
    summary = longnote.identify(notes, out=out, seeds=51, encoder="tfidf", pooling="avg", classifier="dt")
    assert (summary["trials_run"], summary["trials_failed"]) == (102 - len(finished), 0)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished


def long_notes(folder):
    rows = [row | {"text": row["text"] + f" {i} x" * 300} for i, row in enumerate(letter_notes(600, 30))]
    return write_csv(folder / "n.csv", rows)


@pytest.mark.slow
def test_a_failed_start_and_signals_end_cleanly_and_leave_the_host_as_it_was(tiny_model, tmp_path):
    command = [
        sys.executable,
        "-m",
        "tests.support.host",
        long_notes(tmp_path),
        tmp_path / "out",
        tiny_model(),
    ]
    environment, checkout = own_environment(uuid.uuid4().hex), Path(__file__).parents[2]
    host = subprocess.run(command, env=environment, cwd=checkout, capture_output=True, text=True)
    assert host.returncode == 0, host.stderr
    lines = (host.stdout + host.stderr).splitlines()
    said = [line for line in lines if "notes" not in line and not line.startswith("Columns: ")]
    assert len(said) == 2, said
    assert said[0].startswith("Error: Ray did not start in time")
    assert said[1] == "Stopped by SIGTERM. Run the same command again to resume."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGTERM, os.killpg)],
    ids=["terminal", "kill", "scheduler"],
)
@pytest.mark.parametrize("name", ["embed", "identify", "pretrain"])
def test_a_signal_stops_ray_data_tune_and_train(name, number, send, tiny_model, tmp_path):
    out, mark = tmp_path / "out", uuid.uuid4().hex
    options, sign_of_work = {
        "embed": (f"--model {tiny_model()} --workers 1 --window 64 --stride 16", "store/notes/*/*.parquet"),
        "identify": (SWEEP_FOR_TUNE, "cache/identify/trials/[!.]*"),
        "pretrain": (
            f"--model {tiny_model()} --length 16 --steps 100000 --checkpoint-steps 2",
            "**/checkpoints/checkpoint_*",
        ),
    }[name]
    notes = long_notes(tmp_path) if name == "embed" else write_csv(tmp_path / "n.csv", themed_notes(60))
    command = [sys.executable, "-m", "longnote", name, notes, "--out", out, "--cpus", "1", *options.split()]
    with subprocess.Popen(
        command, env=own_environment(mark), stderr=subprocess.PIPE, text=True, process_group=0
    ) as driver:
        try:
            wait_until(lambda: any(out.glob(sign_of_work)) or driver.poll() is not None)
            assert "raylet" in names_marked(mark)
            send(driver.pid, number)
            said = driver.communicate(timeout=60)[1]
        finally:
            driver.kill()
    assert driver.returncode == 128 + number, said
    assert said.endswith("Run the same command again to resume.\n") and "Traceback" not in said, said
    assert processes_marked(mark) == []
    assert longnote.status(out=out)[name]["state"] == "interrupted"
