"""What editors, notebooks and type checkers see of the package."""

import inspect
import pickle
from pathlib import Path

import pytest
from mypy import api as mypy

import longnote
from longnote.api import stub
from longnote.commands import COMMANDS
from longnote.corpus.settings import ReadingOptions, SourceSettings


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_each_command_is_a_function_that_shows_its_settings(command):
    assert command.name in dir(longnote)
    function = getattr(longnote, command.name)
    assert set(inspect.signature(function).parameters) == {"config", *command.settings.model_fields}
    assert all(f"{name}: " in function.__doc__ for name in command.settings.model_fields)
    assert pickle.loads(pickle.dumps(function)) is function


def test_the_stub_is_up_to_date():
    assert Path(longnote.__file__).with_suffix(".pyi").read_text() == stub(), "Run `make stub`."
    assert set(ReadingOptions.__annotations__) <= set(SourceSettings.model_fields)


def test_mypy_takes_right_calls_and_rejects_a_misspelt_keyword_or_choice(tmp_path):
    # The stub alone, since following its imports into torch would take a minute.
    (tmp_path / "commands.pyi").write_text(stub())
    (tmp_path / "user.py").write_text(
        "import commands\n"
        "commands.identify('n.csv', encoder=['tfidf', 'han'], pooling='avg', window=None, seeds=2)\n"
        "commands.embed('n.csv', poling='avg')\n"
        "commands.embed('n.csv', pooling='sum')\n"
    )
    flags = ["--config-file=", "--cache-dir", str(tmp_path), "--no-site-packages", "--follow-imports=skip"]
    report = mypy.run([*flags, "--ignore-missing-imports", *map(str, tmp_path.glob("*.py*"))])[0]
    errors = [line.partition("user.py:")[2] for line in report.splitlines() if ": error:" in line]
    assert [error[0] for error in errors] == ["3", "4"], report
    assert 'did you mean "pooling"' in errors[0]
