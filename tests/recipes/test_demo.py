import json
import textwrap

import longnote
from longnote.io.storage import Location
from longnote.recipes.demo.notes import BANNER, write_noteevents
from tests.support.files import letter_notes, read_rows, write_csv


def test_the_demo_runs_a_real_model_and_prints_code_that_loads_its_results(shared_ray, cli, tmp_path):
    result = cli("demo", "--out", tmp_path, "--patients", "20", "--no-pretrain")
    assert result.code == 0
    loaded = {}
    exec(textwrap.dedent(result.out.partition("To load them:")[2]), loaded)
    assert loaded["vectors"].shape == (20, 8 * 384)
    summary = json.loads((tmp_path / "embed/summary.json").read_text())
    assert summary["sentences_windowed"] > 0
    assert summary["tokens_encoded"] < summary["tokens"]
    assert all((tmp_path / name / "report.html").exists() for name in ("identify", "audit", "outcome"))
    # Twenty charts are too few for a sure alert, but the note that was moved is traced to its patient.
    planted = write_noteevents(Location.parse(tmp_path / "again.csv.gz"), 20, misfiles=1)
    scores = read_rows(tmp_path / "audit/scores.parquet")
    assert {
        row["note_id"]: row["suggested_patient_id"] for row in scores if row["note_id"] in planted
    } == planted
    assert "of the 1 misfiles" in result.out
    assert len((result.err + result.out).splitlines()) < 25
    assert len(read_rows(tmp_path / "predict/predictions.parquet")) > 15
    assert all(note["text"].startswith(BANNER) for note in read_rows(tmp_path / "corpus/notes"))


def test_the_demo_never_replaces_a_users_corpus(cli, tmp_path):
    longnote.ingest(write_csv(tmp_path / "n.csv", letter_notes(2, 1)), out=tmp_path / "out")
    assert cli("demo", "--out", tmp_path / "out").code == 2
