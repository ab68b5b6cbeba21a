"""A model that was fitted on int8 vectors predicts from them."""

import json

import numpy as np
import pandas as pd

import longnote
from tests.support.outcomes import cohort
from tests.support.without_ray import without_ray


def test_predict_repeats_a_study_in_int8(tiny_model, tmp_path):
    table = cohort(80)
    notes = table[["patient_id", "text"]]
    options = {"model": tiny_model(), "method": "xgboost", "seeds": 1, "test_share": 0.2}
    with without_ray():
        longnote.outcome(
            notes,
            labels=table[["patient_id", "is_ill"]],
            out=tmp_path,
            precision="int8",
            least_cosine=0.5,
            **options,
        )
        longnote.predict(notes, fitted=tmp_path / "outcome/models", out=tmp_path / "new")
    (recipe,) = (tmp_path / "new/store").rglob("recipe.json")
    assert json.loads(recipe.read_text())["precision"] == "int8"

    studied = pd.read_parquet(tmp_path / "outcome/predictions.parquet").set_index("patient_id")["probability"]
    assert studied.nunique() > 1
    in_memory = longnote.OutcomeModel.load(tmp_path / "outcome/models").predict(notes)
    for found in (pd.read_parquet(tmp_path / "new/predict/predictions.parquet"), in_memory):
        np.testing.assert_allclose(
            found.set_index("patient_id")["probability"][studied.index], studied, atol=1e-6
        )
