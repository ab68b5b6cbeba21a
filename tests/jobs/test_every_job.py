"""The scripts that no other test submits."""

import pandas as pd
import pytest

from tests.support.files import write_csv
from tests.support.studies import themed_notes


@pytest.mark.slow
def test_each_runs_under_ray_job_submit(two_nodes, tiny_model, tmp_path):
    rows, out = themed_notes(80), tmp_path / "out"
    notes, model = write_csv(tmp_path / "n.csv", rows), ["--model", tiny_model()]
    labels = write_csv(tmp_path / "l.csv", [{"patient_id": f"{i:03d}", "y": i % 2} for i in range(80)])
    tonight = write_csv(tmp_path / "new.csv", [rows[0] | {"note_id": "new", "text": "ba be bi"}])
    jobs = {
        "identify": [notes, "--encoder=tfidf", "--pooling=avg", "--classifier=cosine", "--seeds=1"],
        "pretrain": [notes, *model, "--steps", "2", "--length", "16", "--train-workers", "2"],
        "outcome": [notes, "--labels", labels, "--method", "tfidf", "--seeds", "1", "--test-share", "0.3"],
        "predict": [notes, "--fitted", out / "outcome/models/y-tfidf-seed0"],
        "similar": [notes, *model, "--patient", "001"],
        "index": [notes, *model],
        "find": ["ba*"],
        "audit": [notes, *model],
        "nightly": [tonight],
    }
    for name, arguments in jobs.items():
        job = two_nodes.submit(f"jobs/{name}.py", *arguments, "--out", out)
        assert job.returncode == 0, job.stdout + job.stderr
        assert (out / name.replace("nightly", "audit") / "summary.json").exists()
    doctor = two_nodes.submit("jobs/doctor.py", *model, "--out", out)
    assert (doctor.returncode, doctor.stdout.count("tokens a second")) == (0, 2), doctor.stdout
    assert "new" in set(pd.read_parquet(out / "audit/scores.parquet")["note_id"])
