import pandas as pd
import pytest

import longnote
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.recipes.demo.files import write_demo_files
from longnote.recipes.demo.notes import BANNER
from tests.support.files import letter_notes, read_rows, write_csv


def test_the_demo_runs_a_real_model_and_says_what_to_open(shared_ray, cli, tmp_path):
    result = cli("demo", "--out", tmp_path, "--patients", "20", "--no-pretrain")
    assert result.code == 0
    run = tmp_path / "run"
    assert longnote.read_vectors(run)[1].shape == (20, 384)
    for name in ("identify", "audit", "outcome"):
        assert (run / name / "report.html").exists()
        assert f"{run}/{name}/report.html" in result.out
    # Twenty charts are too few for a sure alert, but the note that was moved is traced to its patient.
    planted = write_demo_files(Location.parse(tmp_path / "again"), 20)
    scores = read_rows(run / "audit/scores.parquet")
    assert {
        row["note_id"]: row["suggested_patient_id"] for row in scores if row["note_id"] in planted
    } == planted
    assert "of the 1 misfiles" in result.out
    assert len((result.err + result.out).splitlines()) < 25
    assert len(read_rows(run / "predict/predictions.parquet")) == 10
    assert all(note["text"].startswith(BANNER) for note in read_rows(run / "corpus/notes"))


def test_the_demo_never_replaces_a_users_corpus(cli, tmp_path):
    longnote.ingest(write_csv(tmp_path / "n.csv", letter_notes(2, 1)), out=tmp_path / "out/run")
    assert cli("demo", "--out", tmp_path / "out").code == 2


def test_the_demo_replaces_its_own_files_until_one_is_edited(tmp_path):
    write_demo_files(Location.parse(tmp_path), 20)
    write_demo_files(Location.parse(tmp_path), 21)
    assert len(pd.read_csv(tmp_path / "patients.csv")) == 21
    (tmp_path / "queries.csv").write_text("mine")
    with pytest.raises(InputError, match=r"did not write .*queries\.csv"):
        write_demo_files(Location.parse(tmp_path), 22)
    assert (tmp_path / "queries.csv").read_text() == "mine"
    assert len(pd.read_csv(tmp_path / "patients.csv")) == 21
