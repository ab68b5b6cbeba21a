"""`benchmarks/gpu.py` must not waste a card's minutes on a fault that a CPU would have shown."""

import json
import subprocess
import sys

import psutil
import pytest

from tests.support.cluster import CHECKOUT

ABSENT = ["ray", "duckdb", "pyarrow", "pydantic", "sentencex", "lancedb", "xgboost", "sentence_transformers"]


def run_tiny(folder, *flags, absent=ABSENT, before=""):
    script = CHECKOUT / "benchmarks/gpu.py"
    program = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({absent}))
sys.path[0] = {str(script.parent)!r}
{before}
runpy.run_path({str(script)!r}, run_name="__main__")
"""
    command = [sys.executable, "-c", program, "--tiny", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done, json.loads((folder / "gpu.json").read_text())


def states_in(report):
    return {name: section["state"] for name, section in report["sections"].items()}


@pytest.mark.cluster
def test_every_section_runs_on_a_bare_machine(tmp_path):
    done, report = run_tiny(tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    others = {name: state for name, state in states_in(report).items() if state != "passed"}
    assert others == {"peer bert": "skipped", "peer minilm": "skipped"}
    sections = report["sections"]
    assert "sentence-transformers" in sections["peer bert"]["reason"]
    assert sections["check bert"]["figures"]["fp16"].keys() == {"packed", "plain"}
    assert sections["pretrain xlnet"]["figures"]["steps"] == 6
    assert report["targets"]["sentences"]["tokens a second"] > 0


FAULTS = """
import os, pathlib, signal, subprocess, time
from on_gpu import absent, sections
encoding = absent.import_despite_absent("on_gpu.encoding")
from longnote.encoders.inference import forward
views_of, check = forward.views_of, encoding.check
forward.views_of = lambda states, batch: views_of(states, batch).roll(1, 0)

def faulty(bench, name):
    yield "begun", True
    if name == "minilm":
        pathlib.Path("pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        time.sleep(600)
    if name == "modernbert":
        os.kill(os.getpid(), signal.SIGKILL)
    yield from check(bench, name)

encoding.check = faulty
"""


@pytest.mark.slow
def test_wrong_vectors_a_hang_and_a_crash_lose_no_other_section(tmp_path):
    only = ["check bert", "check minilm", "check modernbert", "workers bert", "peer bert", "words"]
    absent = [name for name in ABSENT if name not in ("sentence_transformers", "pyarrow")]
    done, report = run_tiny(tmp_path, "--only", *only, absent=absent, before=FAULTS)
    assert done.returncode == 1
    assert states_in(report) == {
        "machine": "passed",
        "check bert": "failed",
        "workers bert": "passed",
        "peer bert": "passed",
        "check minilm": "timed out",
        "check modernbert": "failed",
        "words han": "passed",
    }, done.stdout + done.stderr
    assert "packed in fp16" in report["sections"]["check bert"]["reason"]
    assert report["sections"]["check minilm"]["figures"] == {"begun": True}
    assert report["targets"]["sentences"]["times the peer"] > 0
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
