"""What a folder keeps from its earlier vectors."""

import pandas as pd
import pytest

import longnote
from longnote.encoders import catalog
from longnote.encoders.earlier import EarlierVectors
from longnote.encoders.embedding import Embedding
from longnote.encoders.settings import VectorSettings
from longnote.io.storage import Location
from tests.release.releases import copy_of
from tests.support.without_ray import without_ray

NOTES = pd.DataFrame({"patient_id": ["1", "2", "3"], "text": ["Vu par M. Roy.", "Ok.", "Va bien."]})


def test_a_run_without_flags_encodes_nothing_again(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny_model() + "/..")
    with without_ray():
        first = longnote.embed(NOTES, out=tmp_path, model=tiny_model().rpartition("/")[2], language="fr")
        monkeypatch.chdir(tmp_path)
        again = longnote.embed(out=tmp_path)
        longnote.erase(patient="1", out=tmp_path, confirm=True)
        assert not (tmp_path / "embed/summary.json").exists()
        erased = longnote.embed(out=tmp_path)
    for summary in (again, erased):
        assert (summary["recipe"], summary["notes_encoded"]) == (first["recipe"], 0)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "earlier"),
        ({"encoder": "bert_te"}, "earlier"),
        ({"model": "given"}, "given"),
        ({"models": {"bert_te": "given"}}, "given"),
        ({"encoder": "native"}, "default"),
    ],
)
def test_the_earlier_model_yields_to_a_given_model_or_encoder(tiny_model, monkeypatch, given, expected):
    checkpoint = Embedding.of(VectorSettings.load(model=tiny_model())).recipe.checkpoint
    asked = []
    monkeypatch.setattr(type(checkpoint), "resolve", lambda name, store: asked.append(name) or checkpoint)
    monkeypatch.setattr(catalog, "MULTILINGUAL_MINILM", "default")
    Embedding.of(VectorSettings.load(**given), earlier=EarlierVectors("bert_te", "earlier", "fr"))
    assert asked == [expected]


def test_a_released_folder_keeps_its_encoder_through_an_erasure(tmp_path):
    run = copy_of("545b3a3", tmp_path / "given") / "run"
    before = EarlierVectors.read(Location.parse(run))
    longnote.erase(patient="002", out=run, confirm=True)
    assert not (run / "embed/summary.json").exists()
    assert EarlierVectors.read(Location.parse(run)) == before
    assert (before.encoder, before.model) == ("bert_te_sliding", "/data/longnote-release/encoder")
