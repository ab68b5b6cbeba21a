import json
import shutil
from zipfile import ZipFile

import pytest
from ray._private.runtime_env.packaging import create_package

from tests.support.cluster import CHECKOUT
from tests.support.files import letter_notes, read_vectors, write_csv


def test_a_submitted_job_uses_both_nodes(two_nodes, tiny_model, tmp_path):
    # Enough work that the node whose worker starts later still gets some.
    rows = [row | {"text": row["text"] + f" {i} x" * 300} for i, row in enumerate(letter_notes(151, 50))]
    flags = ["--out", tmp_path / "out", "--model", tiny_model(), "--window", "64", "--stride", "2"]
    job = two_nodes.submit("jobs/embed.py", write_csv(tmp_path / "n.csv", rows), *flags)
    assert job.returncode == 0, job.stdout + job.stderr
    assert "core_worker.cc" not in job.stdout and "log level" not in job.stdout
    by_node = json.loads((tmp_path / "out/embed/summary.json").read_text())["texts_encoded_by_node"]
    assert (len(by_node), sum(by_node.values())) == (2, 151)
    assert len(read_vectors(tmp_path / "out")) == 151


@pytest.mark.slow
def test_on_a_cluster_without_gpus_the_wait_for_one_ends(two_nodes, tiny_model, tmp_path):
    notes = write_csv(tmp_path / "n.csv", letter_notes(2, 1))
    flags = ["--out", tmp_path / "out", "--model", tiny_model(), "--device", "gpu", "--wait-seconds", "1"]
    result = two_nodes.join("embed", notes, *flags)
    assert result.returncode == 2
    assert "within 1 s" in result.stderr
    assert not list(tmp_path.glob("out/store/**/*.parquet"))


def test_only_code_and_settings_are_uploaded(tmp_path):
    sent = {"jobs/embed.py", "jobs/study.yaml", "mine.yaml"}
    for name in sent | {"NOTEEVENTS.CSV", "notes", "jobs/notes.json", "run/.work/spill.tmp"}:
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout" / name).write_text("x")
    shutil.copy(CHECKOUT / ".rayignore", tmp_path / "checkout")
    create_package(str(tmp_path / "checkout"), tmp_path / "upload.zip", include_gitignore=True)
    assert {name for name in ZipFile(tmp_path / "upload.zip").namelist() if not name.endswith("/")} == sent
