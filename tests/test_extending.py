"""The examples of docs/architecture.md work: a command is a folder and a line, and a method a file and a line."""

import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.support.cluster import CHECKOUT

EXAMPLE = re.compile(r"(?s)```(python|diff)\n# (src/\S+)\n(.*?)```")

USE_THE_COMMAND = """
import longnote
from longnote.cli import main

assert "lengths" in dir(longnote)
for line in ["--help", "lengths notes.csv --least-bytes 200 --out run", "status --out run"]:
    try:
        main(line.split())
    except SystemExit as end:
        assert end.code == 0, line
assert longnote.lengths(out="run", least_bytes=1)["long_notes"] == 60
assert any(folder.endswith("lengths") for folder in longnote.erase(out="run", patient="1")["folders"])
"""
USE_THE_METHOD = """
import numpy as np
import pandas as pd

from longnote.cli import main
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.methods.base import Training
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.tasks.outcome.settings import MethodSettings, OutcomeSettings

texts, labels = list(pd.read_csv("notes.csv")["text"]), np.arange(60) % 2
split = LabelledSplit(labels, *np.split(np.arange(60), [40, 50]), seed=0)
method, settings = method_named("length"), MethodSettings()
scores = method.score(method.fit(Training(texts, split, settings)), texts[50:], settings)
assert list(scores[:, 0] > 0) == list(labels[50:] == 1)

assert OutcomeSettings.load(method="length").method == ("length",)
main(["outcome", "--help"])
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """What both scripts print, on a copy of the package with the page's additions. One process imports once."""
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(CHECKOUT / "src/longnote", folder / "src/longnote")
    for kind, name, code in EXAMPLE.findall((CHECKOUT / "docs/architecture.md").read_text()):
        file = folder / name
        if kind == "diff":
            old, added = (line[1:] for line in code.splitlines(keepends=True))
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, old + added))
        else:
            assert not file.exists()
            file.parent.mkdir(exist_ok=True)
            file.write_text(code)

    notes = pd.DataFrame({"patient_id": range(60), "text": ["Well.", "Worse. " * 50] * 30})
    notes.to_csv(folder / "notes.csv", index=False)
    done = subprocess.run(
        [sys.executable, "-c", USE_THE_COMMAND + USE_THE_METHOD],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder / "src")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_new_command_runs_and_is_known_to_help_and_status(printed):
    assert re.search(r"lengths +List the long notes\.", printed)
    assert "30 of 60 notes are long." in printed
    assert re.search(r"lengths +done\. 60 notes", printed)


def test_a_new_method_fits_and_is_a_choice_of_the_flag(printed):
    assert "|tfidf|length|xgboost" in printed
