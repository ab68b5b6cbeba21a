import json
import re
import subprocess
import sys

import pytest

import longnote
from longnote.errors import RedactedError, redacted
from tests.support.files import letter_notes, write_csv


@pytest.fixture
def notes(tmp_path):
    return write_csv(tmp_path / "notes.csv", letter_notes(3, 2))


def modules_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "longnote", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_ingest_and_status_load_neither_torch_nor_ray(notes, tmp_path):
    for arguments in (
        ["--help"],
        ["ingest", notes, "--out", tmp_path / "o"],
        ["status", "--out", tmp_path / "o"],
    ):
        assert modules_loaded_by(*arguments) & {"torch", "ray", "typer"} == {"typer"}


def test_a_flag_overrides_the_config_file(cli, notes, tmp_path):
    config = tmp_path / "c.yaml"
    config.write_text(
        f"notes: {notes}\nout: {tmp_path / 'out'}\nmemory-gb: 1\nappend: true\nencoding: latin-1\n"
    )
    assert cli("ingest", "--config", config, "--memory-gb", "3", "--no-append").code == 0
    used = json.loads((tmp_path / "out/corpus/summary.json").read_text())["settings"]
    assert (used["memory_gb"], used["append"], used["encoding"]) == (3, False, "latin-1")
    assert cli("status", "--config", config).out.split()[:2] == ["ingest", "done."]


@pytest.mark.parametrize(
    ("flags", "config", "cause"),
    [
        (["--pooling", "sum"], "", "'avg', 'max' or 'mean_max'"),
        (["--encoder", "gpt"], "", "bert_te_sliding"),
        (["--stride", "0"], "", "'stride'"),
        (["--colour"], "", "--colour"),
        (["--model", "./no/such/folder"], "", "--model"),
        ([], "poling: avg", "Did you mean 'pooling'?"),
        ([], "models: {gpt: x}", "'gpt' for 'models.gpt'"),
        ([], "a: [", "not valid YAML"),
        ([], "- a", "setting: value"),
        (["--window", "64", "--window=128"], "", "--window takes one value"),
        (["--config", "other.yaml"], "", "--config takes one value"),
        (["--no-append", "--append"], "", "--append and --no-append contradict"),
        ([], "window: 64\nstride: 8\nwindow: 128", "'window' twice, on lines 1 and 3"),
        ([], "text_column: a\ntext-column: b", "'text-column' twice"),
        ([], "models: {native: a, 'native': b}", "'native' twice"),
        ([], "category: [{a: 1, a: 2}]", "'a' twice"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(cli, notes, tmp_path, flags, config, cause):
    (tmp_path / "c.yaml").write_text(config)
    result = cli("embed", notes, "--out", tmp_path / "out", "--config", tmp_path / "c.yaml", *flags)
    assert result.code == 2
    assert cause in result.err
    assert not (tmp_path / "out").exists()


def test_an_unexpected_error_keeps_its_type_and_place_but_not_its_message():
    text = "the patient " + "confided"
    with pytest.raises(RedactedError, match=r"(?s)ValueError.*test_cli") as caught, redacted():
        int(text)
    assert "confided" not in str(caught.value)
    assert caught.value.__suppress_context__


def test_none_or_an_empty_flag_unsets_a_value_of_the_config_file(cli, notes, tmp_path):
    (config := tmp_path / "c.yaml").write_text(f"notes: {notes}\ntext_column: body\nencoding: latin-1\n")
    assert cli("ingest", "--config", config, "--out", tmp_path / "out").code == 2
    assert cli("ingest", "--config", config, "--out", tmp_path / "out", "--text-column", "").code == 0
    used = longnote.ingest(config=config, out=tmp_path / "out", text_column=None, encoding=None)["settings"]
    assert (used["text_column"], used["encoding"]) == (None, "latin-1")  # an encoding cannot be unset


def test_a_switch_may_be_repeated_and_a_config_may_override_what_it_merges(cli, notes, tmp_path):
    config = tmp_path / "c.yaml"
    config.write_text("<<: {encoding: cp1252, memory_gb: 1}\nencoding: latin-1\n")
    assert cli("ingest", notes, "--config", config, "--out", tmp_path / "o", "--append", "--append").code == 0
    used = json.loads((tmp_path / "o/corpus/summary.json").read_text())["settings"]
    assert (used["memory_gb"], used["append"], used["encoding"]) == (1, True, "latin-1")


def test_the_help_shows_a_switch_without_a_value(cli):
    assert re.search(r"--append / --no-append\s+[A-Z][a-z]", cli("ingest", "--help").out)
