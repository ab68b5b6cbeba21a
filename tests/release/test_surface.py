"""The flags, settings and outputs that the user docs of commit 545b3a3 show still exist."""

import json
import re

import pytest

import longnote
from tests.release.outputs import names_in, run_cheaply
from tests.release.releases import FIXTURES, copy_of
from tests.support.without_ray import without_ray

SURFACE = json.loads((FIXTURES / "surface.json").read_text())
COMMANDS = SURFACE["commands"]
# `status` takes any command's config, so it refuses no key.
STRICT = [command for command in COMMANDS if command != "status"]
UNKNOWN = "no_such_setting"


@pytest.fixture
def given(tmp_path):
    return copy_of("545b3a3", tmp_path / "given")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """A command that fails to refuse must not write into the checkout."""
    monkeypatch.chdir(tmp_path)


def refusal(command, *arguments, **options):
    """The unknown setting stops the command before it does any work."""
    with pytest.raises(longnote.InputError) as error:
        getattr(longnote, command)(*arguments, **options, **{UNKNOWN: 1})
    return str(error.value)


def unknown_in(message):
    return re.findall(r"Unknown setting '(.*?)'", message)


def bad_in(message):
    return re.findall(r"Bad value .*? for '(\w+)", message)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_names_every_flag_and_argument(cli, command):
    shown, released = cli(command, "--help"), COMMANDS[command]
    assert shown.code == 0
    assert {*released["flags"], *released["switches"]} - set(
        re.findall(r"--[a-z][a-z0-9-]*", shown.out)
    ) == set()
    arguments = [name.upper() for name in released["arguments"]]
    usage = re.findall(r"[A-Z_]+", shown.out.strip().partition("\n\n")[0])
    assert [word for word in usage if word in arguments] == arguments


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_and_argument_is_parsed(cli, command):
    """The help may name a flag that is gone, in the text of another."""
    released = COMMANDS[command]
    words = ["x"] * len(released["arguments"])
    for flag in ["--config", *released["flags"]]:
        words += [flag, "1"]
    switches = released["switches"]
    negative = [switch for switch in switches if switch.startswith("--no-")]
    positive = [switch for switch in switches if switch not in negative]
    for some in (positive, negative):  # a switch is refused beside its opposite
        found = cli(command, *words, *some)
        assert found.code == 2
        assert ("There is no folder" if command == "status" else "Cannot read the config file") in found.err


@pytest.mark.parametrize("command", STRICT)
def test_every_setting_is_a_keyword_and_a_config_key(command, tmp_path):
    settings = dict.fromkeys(COMMANDS[command]["keywords"], "x")  # None would count as not given
    if {"prompt", "encoder"} <= settings.keys():
        settings["encoder"] = "native"  # or the prompt is refused before any name is checked
    assert unknown_in(refusal(command, **settings)) == [UNKNOWN]
    (config := tmp_path / "config.yaml").write_text(json.dumps(settings))
    assert unknown_in(refusal(command, config=config)) == [UNKNOWN]


def test_status_takes_its_folder_from_a_config(given):
    (config := given / "config.yaml").write_text(json.dumps({"out": str(given / "run")}))
    assert longnote.status(config=config)["embed"]["state"] == "done"


@pytest.mark.parametrize("command", [command for command in STRICT if COMMANDS[command]["arguments"]])
def test_the_function_takes_the_arguments_by_position(command):
    released = COMMANDS[command]
    message = refusal(command, *(released["choices"].get(name, ["x"])[0] for name in released["arguments"]))
    assert (unknown_in(message), bad_in(message), "is required" in message) == ([UNKNOWN], [], False)


@pytest.mark.parametrize("command", [command for command in STRICT if COMMANDS[command]["choices"]])
def test_every_choice_is_accepted(command):
    for name, choices in COMMANDS[command]["choices"].items():
        assert name in bad_in(refusal(command, **{name: "no such choice"}))  # so a lost one would show
        assert [choice for choice in choices if name in bad_in(refusal(command, **{name: choice}))] == []


@pytest.mark.parametrize("command", SURFACE["outputs"])
def test_every_file_column_and_summary_key_is_written(given, command):
    with without_ray():
        found = names_in(run_cheaply(command, given))
    released = SURFACE["outputs"][command]
    assert released.keys() - found.keys() == set()
    for file, names in released.items():
        assert set(names) - set(found[file]) == set(), file
