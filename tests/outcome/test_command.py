"""`pretrain`, `outcome` and `predict` in turn, on real Ray."""

import json
import random
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from transformers import AutoTokenizer, XLNetLMHeadModel

import longnote
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.feeding import rows_at
from longnote.io.storage import Location
from longnote.schema import vector_column
from longnote.tasks.outcome.examples.inputs import Inputs
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.training.provenance import read_clean_text
from tests.support.files import snapshot, write_csv

OUTCOME = "=died <b>/.."
METHODS = ["tfidf", "xgboost", "clinical_xlnet", "clinical_xlnet_mean"]
SMALL = {
    "test_share": 0.3,
    "snippet_tokens": 16,
    "max_snippets": 2,
    "snippet_epochs": 2,
    "epochs": 3,
    "seeds": 1,
}
SMALL |= {"precision": "bf16"}  # which `predict` must follow unasked
SMALL |= {"snippet_learning_rate": 3e-3, "learning_rate": 1e-2, "batch_size": 16, "clean_text": True}
SCRATCH = {"from_scratch": "xlnet", "layers": 1, "width": 16, "heads": 2, "vocabulary": 100, "length": 16}
SCRATCH |= {
    "steps": 120,
    "checkpoint_steps": 60,
    "learning_rate": 2e-2,
    "test_share": 0.3,
    "clean_text": True,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two stays a patient. A note after the prediction time says the opposite of the label."""
    folder, rng = tmp_path_factory.mktemp("outcome"), random.Random(0)
    notes, labels = [], []
    for patient, stay in ((patient, stay) for patient in range(1, 81) for stay in "ab"):
        ids, label = {"patient_id": patient, "encounter_id": stay}, rng.randrange(2)
        for day, says in ((1, label), (2, label), (4, 1 - label)):
            text = " ".join([("Up and about", "Worse by night")[says]] * rng.randint(1, 3 * day))
            notes.append(ids | {"charttime": f"2020-01-0{day} 08:00", "text": f"{text} {patient}"})
        labels.append(
            ids | {"prediction_time": "2020-01-03 00:00", OUTCOME: label, "ward": "NS"[patient % 2]}
        )
    write_csv(folder / "notes.csv", notes)
    write_csv(folder / "labels.csv", [*labels, labels[0] | {"patient_id": 999}])
    return folder


@pytest.fixture(scope="module")
def pretrained(shared_ray, folder):
    return longnote.pretrain(folder / "notes.csv", out=folder / "out", train_workers=2, **SCRATCH)


def study(folder, **options):
    options = {"labels": folder / "labels.csv", "out": folder / "out", "method": METHODS} | SMALL | options
    options["models"] = {"xgboost": folder / "out/pretrain/model"}
    return longnote.outcome(folder / "notes.csv", **options)


@pytest.fixture(scope="module")
def studied(pretrained, folder):
    return study(folder, search={"tfidf": {"C": [1, 10]}})


def test_pretraining_beats_a_unigram_model_and_saves_what_from_pretrained_opens(pretrained, folder):
    assert pretrained["perplexity"] < 0.8 * pretrained["unigram_perplexity"]
    assert pd.read_csv(folder / "out/pretrain/training.csv")["step"].tolist() == [0, 60, 120]
    assert sum(pretrained[f"patients{kind}"] for kind in ("", "_held_out", "_in_test_set")) == 80
    _, report = XLNetLMHeadModel.from_pretrained(folder / "out/pretrain/model", output_loading_info=True)
    assert not report["missing_keys"]
    assert read_clean_text(Checkpoint.resolve(str(folder / "out/pretrain/model"))) is True
    tokenizer = AutoTokenizer.from_pretrained(folder / "out/pretrain/model")
    assert tokenizer.decode(tokenizer.encode("Worse 9", add_special_tokens=False)) == "worse <unk>"
    assert longnote.pretrain(folder / "notes.csv", out=folder / "out", piece_size=1, **SCRATCH) == pretrained


def test_each_epoch_of_the_stream_has_every_sequence_once_wherever_it_is_cut():
    stream = rows_at(0, 7500, 2500, seed=0)
    epochs = stream.reshape(3, -1)
    assert (np.sort(epochs) == np.arange(2500)).all()
    assert (epochs[0] != epochs[1]).mean() > 0.99
    assert rows_at(2400, 5003, 2500, seed=0).tolist() == stream[2400:5003].tolist()


@pytest.mark.slow
def test_the_study_writes_its_contract(studied, folder):
    out = folder / "out/outcome"
    metrics = pd.read_csv(out / "metrics.csv")
    assert metrics.columns[:7].tolist() == ["outcome", "method", "model", "seed", "auroc", "auprc", "brier"]
    assert metrics["method"].tolist() == METHODS
    assert (metrics["auroc"] > 0.95).all()
    assert set(metrics["outcome"]) == {f"'{OUTCOME}"}
    assert (studied["examples"], studied["patients_without_notes"], studied["trials"]) == (160, 1, 5)
    assert set(pd.read_parquet(out / "examples.parquet")["note_count"]) == {2}
    assert [len(pd.read_csv(out / f"{name}.csv")) for name in ("comparisons", "subgroups", "search")] == [
        6,
        8,
        2,
    ]
    assert {path.suffix for path in (out / "models").rglob("*") if path.is_file()} == {
        ".json",
        ".safetensors",
    }
    page = (out / "report.html").read_text()
    assert page.count("<img") == 3
    assert "<b>" not in page
    assert "night" not in page


@pytest.mark.slow
def test_a_rerun_runs_only_what_is_new_and_a_dry_run_nothing(studied, folder):
    before = snapshot(folder / "out")
    assert study(folder, dry_run=True, search={"tfidf": {"C": [1, 10, 3]}})["trials_left"] == 1
    assert study(folder, dry_run=True, method=METHODS[2:], lstm_width=4)["trials_left"] == 1
    assert study(folder, dry_run=True, method=METHODS[2:], keep="first")["trials_left"] == 2
    assert study(folder, dry_run=True, method=METHODS[2:], train_workers=2, piece_size=1)["trials_left"] == 0
    assert snapshot(folder / "out") == before


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_predict_gives_the_studys_probabilities_from_a_copied_model(studied, folder, tmp_path, method):
    [model] = (folder / "out/outcome/models").glob(f"*-{method}-seed0")
    fitted = shutil.copytree(model, tmp_path / "model")
    store = folder / "out/store"
    longnote.predict(
        folder / "notes.csv", fitted=fitted, examples=folder / "labels.csv", out=tmp_path, store=store
    )
    found = pd.read_parquet(tmp_path / "predict/predictions.parquet")
    assert found.columns.tolist() == [
        "patient_id",
        "encounter_id",
        "prediction_time",
        "outcome",
        "probability",
    ]
    expected = pd.read_parquet(folder / "out/outcome/predictions.parquet").query("method == @method")
    both = expected.merge(found, on=["patient_id", "encounter_id", "prediction_time", "outcome"])
    assert len(both) == len(expected) > 30
    assert both["probability_y"].tolist() == pytest.approx(both["probability_x"].tolist(), abs=1e-5)
    assert {json.loads(file.read_text())["precision"] for file in store.rglob("recipe.json")} == {"bf16"}
    assert pd.read_parquet(tmp_path / "predict/unscored.parquet")["patient_id"].tolist() == ["999"]
    tables = [pd.read_csv(folder / f"{name}.csv") for name in ("notes", "labels")]
    pd.testing.assert_frame_equal(longnote.OutcomeModel.load(fitted).predict(*tables), found, atol=5e-3)
    meds = pq.read_table(tmp_path / "predict/meds.parquet")
    assert [str(kind) for kind in meds.schema.types] == ["int64", "timestamp[us]", "bool", "bool", "float"]
    assert meds["boolean_value"].null_count == 0


@pytest.mark.parametrize("keep", ["first", "last"])
def test_the_bilstm_gets_the_chosen_snippets_of_each_example(tmp_path, keep):
    class Stored:
        def read_all(self, columns, rows=None):
            states = pa.LargeListArray.from_arrays([0, 3, 4], vector_column(np.float32([[1], [2], [3], [9]])))
            yield pa.table({"note_id": ["1", "0"], "cls": states})

    inputs = Inputs("xlnet", MethodSettings(max_snippets=2, keep=keep), Stored())
    loaded = [states.ravel().tolist() for states in inputs.load(None, None, Location.parse(tmp_path))]
    assert loaded == [[9], [1, 2] if keep == "first" else [2, 3]]


@pytest.mark.slow
def test_predict_scores_every_patient_by_default_and_names_a_wrong_folder(studied, cli, folder, tmp_path):
    models = folder / "out/outcome/models"
    arguments = ["predict", folder / "notes.csv", "--out", tmp_path, "--fitted"]
    assert cli(*arguments, next(models.glob("*tfidf*"))).code == 0
    assert len(pd.read_parquet(tmp_path / "predict/predictions.parquet")) == 80
    for fitted, message in {
        models: "holds 4 models",
        folder / "out/pretrain/model": "holds no model",
    }.items():
        result = cli(*arguments, fitted)
        assert (result.code, message in result.err) == (2, True)


@pytest.mark.slow
def test_a_model_that_saw_test_patients_is_refused_unless_allowed(studied, folder, tmp_path):
    with pytest.raises(longnote.InputError, match=r"trained on \d+ of the \d+ test patients"):
        study(folder, test_share=0.5)
    assert json.loads((folder / "out/outcome/summary.json").read_text()) == studied
    assert study(folder, test_share=0.5, allow_seen_patients=True, dry_run=True)["trials_left"] == 4
    tuned = next((folder / "out/outcome/models").glob("*-clinical_xlnet-*")) / "encoder"
    for model in (folder / "out/pretrain/model", tuned):
        with pytest.raises(longnote.InputError, match="allow_seen_patients=True"):
            longnote.identify(folder / "notes.csv", out=tmp_path, model=model, dry_run=True)


def test_clinical_methods_need_a_pretrained_model(folder, tmp_path):
    with pytest.raises(longnote.InputError, match="Run `longnote pretrain`"):
        study(folder, out=tmp_path, method="clinical_xlnet")
    assert not (tmp_path / "corpus").exists()
