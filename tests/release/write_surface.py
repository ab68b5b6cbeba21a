"""List the names that the user docs of commit 545b3a3 show. Never run it to make a failing test pass.

Put that commit's `src` on PYTHONPATH, and run `python -m tests.release.write_surface`. A name is listed if that
version has it, and one of its pages shows it as code.
"""

import json
import re
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, get_args, get_origin

import longnote
from longnote.commands import COMMANDS
from longnote.engine.runtime import ray_runtime
from tests.release.outputs import WRITERS, names_in, run_cheaply
from tests.release.releases import FIXTURES, copy_of

CHECKOUT = Path(longnote.__file__).parents[2]
FOR_DEVELOPERS = ("architecture", "development")
PAGES = [CHECKOUT / "README.md", *(p for p in CHECKOUT.glob("docs/*.md") if p.stem not in FOR_DEVELOPERS)]
# Where a command's results are described, if not on the page of its name.
PAGE_OF = {
    "ingest": "notes",
    "similar": "audit",
    "index": "search",
    "predict": "outcome",
    "cohort": "ventilation",
}
# Words that the pages show only for another command.
NOT_SHOWN = {"similar": {"--search", "search"}}


def code_in(pages):
    """The words of the pages' code spans and examples. What a command prints is left out."""
    pieces = []
    for page in pages:
        text = page.read_text().replace("\\\n", " ")
        pieces += re.findall(r"(?s)```(?:sh|python|yaml)\n(.*?)```", text)
        pieces += re.findall(r"(?m)^\$ (.*)", text)
        pieces += re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", text))
    return {word.strip("./") for word in re.findall(r"[\w*./-]+", " ".join(pieces))}


def choices_of(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) is dict:
        return []
    return [choice for part in get_args(annotation) for choice in choices_of(part)]


def shown_settings(declared, shown):
    found = {
        "arguments": list(declared.arguments),
        "flags": [],
        "switches": [],
        "keywords": [],
        "choices": {},
    }
    for name, field in declared.model_fields.items():
        flag = "--" + name.replace("_", "-")
        spellings = [each for each in (flag, f"--no-{flag[2:]}") if each in shown]
        if not spellings and name not in shown and name not in declared.arguments:
            continue
        found["keywords"].append(name)
        if field.annotation is bool:
            found["switches"] += spellings
        elif name not in declared.arguments and not isinstance(field.default, dict):
            found["flags"] += spellings
        choices = [choice for choice in choices_of(field.annotation) if choice in shown]
        if choices:
            found["choices"][name] = choices
    return found


def shown_outputs(command, folder):
    shown = code_in([CHECKOUT / f"docs/{PAGE_OF.get(command, command)}.md"])
    patterns = [word for word in shown if re.fullmatch(r"\w+_\*", word)]

    def is_shown(name):
        return name in shown or any(fnmatchcase(name, pattern) for pattern in patterns)

    return {
        file: [name for name in names if all(map(is_shown, name.split(".")))]
        for file, names in names_in(folder).items()
        if file == "summary.json" or any(f"/{word}".endswith(f"/{file}") for word in shown)
    }


def shown_commands():
    shown = code_in(PAGES)
    return {
        command.name: shown_settings(command.settings, shown - NOT_SHOWN.get(command.name, set()))
        for command in COMMANDS
    }


def write_surface(outputs):
    text = json.dumps({"commands": shown_commands(), "outputs": outputs}, indent=1)
    # A line for each list.
    text = re.sub(r"\[\s+([^]]*?)\s+]", lambda names: f"[{' '.join(names[1].split())}]", text)
    (FIXTURES / "surface.json").write_text(text + "\n")


def main():
    outputs = {}
    with tempfile.TemporaryDirectory() as scratch, ray_runtime(cpus=2):
        for command in WRITERS:
            folder = run_cheaply(command, copy_of("545b3a3", Path(scratch, command)))
            outputs[command] = shown_outputs(command, folder)
    write_surface(outputs)


if __name__ == "__main__":
    main()
