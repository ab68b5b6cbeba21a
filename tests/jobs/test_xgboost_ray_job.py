import pandas as pd
import pytest

from tests.support.files import write_csv
from tests.support.studies import themed_notes


@pytest.mark.xgboost_ray
def test_the_tune_and_xgboost_ray_sweep_runs_as_a_job_on_two_nodes(two_nodes, tiny_model, tmp_path):
    """Each node has one CPU, so a trial's two XGBoost workers can only run if both nodes take one."""
    flags = ["--config", "jobs/identify_xgboost_ray.yaml", "--out", tmp_path / "out", "--model", tiny_model()]
    flags += ["--pooling", "avg", "--seeds", "1", "--search-samples", "2", "--draws", "3"]
    job = two_nodes.submit(
        "jobs/identify.py", write_csv(tmp_path / "n.csv", themed_notes(200)), *flags, timeout=1000
    )
    assert job.returncode == 0, job.stdout + job.stderr
    assert pd.read_csv(tmp_path / "out/identify/search.csv")["validation_auc"].count() == 2
    [result] = pd.read_csv(tmp_path / "out/identify/metrics.csv").to_dict("records")
    assert result["auc"] > 0.65
