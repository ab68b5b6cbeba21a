"""`status` tells what is left to do in a folder of either release, wherever that folder now is."""

import json
import shutil

import pytest

import longnote
from tests.release.releases import RELEASES, copy_of, encoding


@pytest.fixture(params=RELEASES)
def run(request, tmp_path):
    """The release's folder, with three notes that it has not encoded."""
    given = copy_of(request.param, tmp_path / "given")
    longnote.ingest(given / "more_notes.csv", out=given / "run", append=True)
    return given / "run"


def test_stale_results_say_how_many_notes_are_left(run):
    found = longnote.status(out=run)
    for command in ("embed", "audit", "index"):
        if (run / command).exists():
            assert found[command].items() >= {"state": "stale", "notes_stored": 100, "notes_left": 3}.items()


def test_a_killed_run_says_how_many_notes_are_left(run):
    vectors = json.loads((run / "embed/summary.json").read_text())["shelf"].partition("/run/")[2]
    (run / "embed/summary.json").unlink()
    (run / ".runs/embed.json").write_text(json.dumps({"shelf": str(run / vectors)}))
    assert longnote.status(out=run)["embed"].items() >= {"state": "interrupted", "notes_left": 3}.items()


@pytest.mark.parametrize("command", ["index", "audit"])
def test_a_result_that_covers_only_a_selection_is_not_done(tmp_path, command):
    given = copy_of("545b3a3", tmp_path / "given")
    run = given / "run"
    options = {"out": run, **encoding(given)}
    if command == "audit":
        options["fitted"] = shutil.copytree(run / "audit/model", given / "matcher")
        shutil.rmtree(run / "decisions")
    shutil.rmtree(run / command)

    getattr(longnote, command)(category="Nursing", **options)
    assert longnote.status(out=run)[command]["state"] == "stale"
    getattr(longnote, command)(**options)
    assert longnote.status(out=run)[command]["state"] == "done"
