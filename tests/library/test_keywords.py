"""An error names keywords to a Python caller, and flags on the command line."""

import pickle

import pandas as pd
import pytest

import longnote
from longnote.errors import list_labels
from longnote.keywords import with_keywords


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Give --append, --replace or another --out.", "Give append=True, replace=True or another out=."),
        ("Give --no-inherit to start anew.", "Give inherit=False to start anew."),
        ("As in --time-zone America/New_York.", 'As in time_zone="America/New_York".'),
        ("Give --device cpu, or --note-id-column none.", 'Give device="cpu", or note_id_column="none".'),
        ("Give --folds 5, or --test-share 0.3.", "Give folds=5, or test_share=0.3."),
        ("Check --out and --store.", "Check out= and store=."),
        ("--window --stride", "window= stride="),
        ("As in --date-format '%d/%m/%Y %H:%M'.", "As in date_format='%d/%m/%Y %H:%M'."),
        ("Name it with --null=-999 --null 7", 'Name it with null="-999" null="7"'),
        ("The notes' ids, in --patients, are the job's.", "The notes' ids, in patients=, are the job's."),
        ("--out /a b is inside it. See --help.", "out= /a b is inside it. See help()."),
    ],
)
def test_a_flag_becomes_its_keyword(written, shown):
    assert with_keywords(written) == shown


@pytest.mark.parametrize(
    "message",
    [
        "Cannot read /data/old --replace me/a --out b.csv",
        "Cannot read /data/--replace or a--out or --out.csv",
        "No column is called 'a --out b'.",
        "Run `longnote index --out /run` first.",
        "Give pip --upgrade.",
        f"Its columns are: {list_labels(['id', '--out', 'a --replace'])}.",
    ],
)
def test_paths_values_and_other_commands_stay(message):
    assert with_keywords(message) == message


def test_a_function_names_keywords_where_the_command_names_flags(tmp_path, cli):
    out = tmp_path / "keep --append here"
    for name in ("a", "b"):
        pd.DataFrame({"patient_id": [name], "text": [f"Note {name}."]}).to_csv(tmp_path / f"{name}.csv")
    longnote.ingest(tmp_path / "a.csv", out=out)
    with pytest.raises(longnote.InputError, match=r"append=True.*replace=True"):
        longnote.ingest(tmp_path / "b.csv", out=out)
    assert "--replace" in cli("ingest", tmp_path / "b.csv", "--out", out).err

    with pytest.raises(longnote.InputError) as caught:
        longnote.read_vectors(out)
    assert str(caught.value).startswith(f"{out} holds no finished vectors. Give the out= of")


def test_the_classes_name_keywords_but_not_under_a_command(tiny_model, tmp_path, cli):
    encoder = pickle.loads(pickle.dumps(longnote.Encoder(tiny_model(), window=9999)))
    batch = longnote.EncodeBatch(tiny_model(), window=9999)
    for call in (lambda: encoder.transform(["a"]), lambda: encoder.width, lambda: batch({"text": ["a"]})):
        with pytest.raises(longnote.InputError, match="Lower window="):
            call()
    for model in (longnote.Matcher, longnote.OutcomeModel):
        with pytest.raises(longnote.InputError, match="Give folder="):
            model.load(tmp_path)
    pd.DataFrame({"patient_id": ["a"], "text": ["A note."]}).to_csv(tmp_path / "a.csv")
    assert (
        "Give --fitted" in cli("audit", tmp_path / "a.csv", "--out", tmp_path / "o", "--fitted", tmp_path).err
    )
