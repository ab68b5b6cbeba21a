from contextlib import suppress

import pytest

from longnote.io.outputs import Output, read_summary
from longnote.io.storage import Location
from tests.support.kills import Killed, kill_at


def publish(output, version, names):
    for name in names:
        (output.draft / name).write_bytes(version.encode())
    output.publish({"version": version})


def contents(folder):
    return {name: (folder / name).read_bytes().decode() for name in folder.files(".part")}


@pytest.mark.parametrize("step", range(12))
def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(tmp_path, monkeypatch, step):
    root = Location.parse(tmp_path)
    output = Output(root / "result", root / "draft")
    whole = {"old": {"a.part": "old", "gone.part": "old"}, "new": {"a.part": "new", "deep/b.part": "new"}}
    publish(output, "old", whole["old"])
    with monkeypatch.context() as patch, suppress(Killed):
        kill_at(patch, step)
        publish(output, "new", whole["new"])
    if summary := read_summary(output.folder):
        assert contents(output.folder) == whole[summary["version"]]
    output.recover()
    version = read_summary(output.folder)["version"]
    assert (version, contents(output.folder)) == ("old" if step < 3 else "new", whole[version])
