"""Follow the examples of a page of the manual, as its reader would, in this process.

An example is run, unless it needs something from ELSEWHERE: an absolute path, a URI, a cluster or another machine.
A command that does is only parsed, by the real command line, and a Python block that does is only compiled.
"""

import os
import re
import runpy
import shlex
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from string import Template
from unittest.mock import patch

from longnote.cli import main
from longnote.commands import COMMANDS
from longnote.encoders.models.checkpoint import Checkpoint

ELSEWHERE = re.compile(r"""(?:^|[\s"'=])(?:/\w|\w+://)|^(?:ray job submit|ssh) """)

_ASSIGNMENT = re.compile(r"(\w+)=(.*)")
_SETTINGS = {command.name: command.settings for command in COMMANDS}


def follow_examples(text):
    """Run the blocks in order in the working folder, and return the names that those in Python define."""
    names = {}
    for language, block in _blocks(text):
        if language == "python":
            code = compile(block, "example", "exec")
            if not ELSEWHERE.search(block):
                exec(code, names)
        elif language == "yaml":
            if named := re.match(r"# ([\w-]+\.yaml)", block):
                Path(named[1]).write_text(block)
        else:
            for words in _commands(language, block):
                _follow_command(words)
    return names


def needs_ray(text):
    """Whether an example that is run calls Ray, or a command that always does."""
    examples = []
    for language, block in _blocks(text):
        examples += [block] if language == "python" else map(shlex.join, _commands(language, block))
    run = [example for example in examples if not ELSEWHERE.search(example)]
    return any(re.search(r"import ray|longnote[ .](pretrain|doctor)", example) for example in run)


@contextmanager
def standing_in(model):
    """Use the model in this folder wherever one of the hub is named."""
    resolve = Checkpoint.resolve

    def resolve_nearby(name, *arguments, **keywords):
        return resolve(name if Path(name).is_dir() else model, *arguments, **keywords)

    with patch.object(Checkpoint, "resolve", resolve_nearby):
        yield


def _blocks(text):
    """Each block with its language. Those that are source files are left to tests/test_extending.py."""
    found = re.findall(r"(?s)```(\w+)\n(.*?)```", text)
    return [(language, block) for language, block in found if not block.startswith("# src/")]


def _commands(language, block):
    """The words of each command of a shell block, with its variables filled in."""
    lines = block.replace("\\\n", " ").splitlines() if language in ("sh", "console") else []
    if language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    variables = {}
    for line in lines:
        words = shlex.split(Template(line).safe_substitute(variables), comments=True)
        if len(words) == 1 and (assigned := _ASSIGNMENT.fullmatch(words[0])):
            variables[assigned[1]] = assigned[2]
        elif words:
            yield words


def _follow_command(words):
    starts = [place for place, word in enumerate(words) if re.fullmatch(r"longnote|jobs/\w+\.py", word)]
    if not starts:
        return  # such as make, pip or a benchmark
    program, *arguments = words[starts[0] :]
    environment = dict(word.split("=", 1) for word in words[: starts[0]] if _ASSIGNMENT.fullmatch(word))
    is_elsewhere = ELSEWHERE.search(shlex.join(words))
    with (
        patch.dict(os.environ, {} if is_elsewhere else environment),
        patch("longnote.cli.run_command", _only_parse) if is_elsewhere else nullcontext(),
        patch("waitress.server.BaseWSGIServer.run"),  # `serve` starts, and stops at once
        patch("longnote.app.command.Thread"),
        patch.object(sys, "argv", [program, *arguments]),
    ):
        try:
            main(arguments) if program == "longnote" else runpy.run_path(program, run_name="__main__")
        except SystemExit as stop:
            status = stop.code
    assert status == 0, f"`{shlex.join(words)}` exited with {status}"


def _only_parse(name, /, **options):
    _SETTINGS[name].load(**options)
    sys.exit(0)
