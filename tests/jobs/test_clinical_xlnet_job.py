"""The paper's job, on generated tables with tiny models."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import longnote
from longnote.io.storage import Location
from longnote.recipes.demo.icu_tables import write_icu_tables
from longnote.recipes.demo.notes import write_noteevents
from tests.support.cluster import CHECKOUT

PAPER = CHECKOUT / "jobs/clinical_xlnet.yaml"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mimic")
    write_noteevents(Location.parse(folder / "NOTEEVENTS.csv.gz"), 120)
    write_icu_tables(folder / "NOTEEVENTS.csv.gz")
    return folder


def test_a_dry_run_lists_the_papers_stages_and_writes_nothing(cli, tables, tmp_path):
    result = cli(
        "reproduce", "clinical-xlnet", tables, "--config", PAPER, "--out", tmp_path / "out", "--dry-run"
    )
    assert result.code == 0
    for words in (
        "released rules",
        "200,000 steps of 16 from xlnet/xlnet-base-cased",
        "bert-base-uncased",
        "54 trials",
    ):
        assert words in result.out
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"pretrain": {"test_share": 0}}, "takes it from `outcome`"),
        ({"pretrain_xlnet": {"step": 3}}, "Did you mean 'steps'"),
        ({"outcome": {"method": "xlnet", "models": {"xlnet": "/no/such/model"}}}, "/no/such/model"),
    ],
)
def test_a_fault_of_a_late_stage_is_found_before_the_first(tables, tmp_path, sections, message):
    with pytest.raises(longnote.InputError, match=message):
        longnote.reproduce("clinical-xlnet", tables, config=PAPER, out=tmp_path / "out", **sections)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_finished_stages_are_kept_until_their_settings_or_tables_change(tables, tmp_path):
    folder = Path(shutil.copytree(tables, tmp_path / "mimic"))
    options = {"out": tmp_path, "outcome": {"method": "tfidf", "seeds": 1, "test_share": 0.3}}
    first = longnote.reproduce("clinical-xlnet", folder, **options)
    assert [row["outcome"] for row in first["means"]] == ["prolonged_ventilation", "mortality_90d"]
    assert first["subgroups"] == ["age", "sex", "ethnicity"]
    page = (tmp_path / "outcome/report.html").read_text()
    assert all(
        words in page for words in ("This cohort, laid out", "7,287", "0.663 ± 0.011", "not measured here")
    )

    def done(**changes):
        stages = longnote.reproduce("clinical-xlnet", folder, dry_run=True, **options | changes)["stages"]
        return [stage["is_done"] for stage in stages]

    assert done() == [True, True]
    assert done(outcome={"method": "tfidf"}) == [True, False]
    assert done(cohort={"rules": "released"}) == [False, False]
    (folder / "PATIENTS.csv.gz").touch()
    assert done() == [False, False]


@pytest.mark.slow
def test_one_submission_runs_all_nine_methods_and_a_second_runs_nothing(
    two_nodes, tables, tiny_model, tmp_path
):
    config = yaml.safe_load(PAPER.read_text())
    config["pretrain"] |= {"steps": 4, "length": 64}
    config["outcome"] |= {"models": {"bert": tiny_model("bert"), "xlnet": tiny_model("xlnet")}}
    config["outcome"] |= {
        "outcome": "prolonged_ventilation",
        "seeds": 1,
        "test_share": 0.3,
        "snippet_tokens": 64,
    }
    config["outcome"] |= {"snippet_epochs": 1, "epochs": 2, "word_width": 8}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(config))
    out = tmp_path / "out"
    arguments = ["jobs/clinical_xlnet.py", tables, "--config", tmp_path / "small.yaml", "--out", out]
    job = two_nodes.submit(*arguments, timeout=3000)
    assert job.returncode == 0, job.stdout + job.stderr
    metrics = pd.read_csv(out / "outcome/metrics.csv").set_index("method")
    assert metrics.index.tolist() == config["outcome"]["method"]
    assert metrics[["auroc", "auprc", "brier"]].notna().all(axis=None)
    assert metrics.loc["clinical_xlnet_mean", "model"] == str(out / "clinical_xlnet/pretrain/model")
    again = two_nodes.submit(*arguments)
    assert again.stdout.count("was done before") == 3
    assert json.loads((out / "outcome/summary.json").read_text())["trials_run"] == 0
