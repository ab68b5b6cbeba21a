"""The native encoder, against sentence-transformers."""

import json
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling

import longnote
from longnote.encoders.segments import Segmenter
from longnote.io.storage import Location
from longnote.tasks.search.header import Header
from longnote.tasks.search.settings import IndexSettings
from tests.support.models import WIDTH, recipe_for, sentence_of

NOTES = [
    "patient died",
    "patient lives",
    "  Afebrile overnight.\n\nBP 128/76; résumé of Metformin 500 mg b.i.d. - no SOB. ",
]
PROMPT = "note: "


@pytest.fixture(scope="module")
def publish(tiny_model, tmp_path_factory):
    """Saves a tiny model as sentence-transformers does, with a prompt, a dense layer and a limit of 40 tokens."""

    @cache
    def build(family, pooling, include_prompt=True):
        base = tiny_model(family)
        torch.manual_seed(1)
        pool = Pooling(WIDTH, pooling, include_prompt)
        modules = [
            Transformer(base, max_seq_length=40),
            pool,
            Dense(pool.get_embedding_dimension(), 12),
            Normalize(),
        ]
        model = SentenceTransformer(
            modules=modules, prompts={"document": PROMPT, "query": "q: "}, device="cpu"
        )
        model.save(str(folder := tmp_path_factory.mktemp("published")), create_model_card=False)
        return str(folder)

    return build


def published_vectors(model, texts, **options):
    return SentenceTransformer(str(model), device="cpu").encode_document(texts, **options)


@pytest.mark.parametrize(
    "model",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "intfloat/e5-small-v2",
    ],
)
@pytest.mark.download
def test_a_note_that_fits_one_window_has_a_real_models_published_vector(model):
    prompt = {"prompt": "passage: "} if "e5" in model else {}
    found = longnote.Encoder(model).encode(NOTES)
    np.testing.assert_allclose(found, published_vectors(model, NOTES, **prompt), atol=1e-4)


@pytest.mark.parametrize(
    "recipe",
    [
        ("qwen3", "lasttoken"),
        ("qwen3", "weightedmean", False),
        ("bert", ("cls", "max", "mean_sqrt_len_tokens"), False),
        ("modernbert", "mean"),
    ],
    ids=str,
)
def test_each_pooling_the_prompt_and_a_dense_layer_give_the_published_vector(publish, recipe):
    model, texts = publish(*recipe), [*NOTES[:2], "a b", " b c d"]
    found = longnote.Encoder(model).encode(texts)
    np.testing.assert_allclose(found, published_vectors(model, texts), atol=1e-4)
    assert np.abs(found[0] - found[1]).max() > 0.01


def test_a_long_note_loses_no_token_and_every_window_has_the_prompt(publish):
    model, words = publish("qwen3", "lasttoken"), sentence_of(100).split()
    room = 40 - len("note:")
    windows = [" ".join(words[start : start + room]) for start in range(0, 81, 20)]
    assert windows[-1].split() == words[80:]
    expected = published_vectors(model, windows)
    found = longnote.Encoder(model, encoder="native", pooling="mean_max").encode([" ".join(words)])
    np.testing.assert_allclose(found[0], np.hstack([expected.mean(0), expected.max(0)]), atol=1e-4)
    counts = Segmenter(recipe_for(model, "native"))([" ".join(words)]).counts
    assert (counts["tokens"][0], counts["tokens_truncated"][0]) == (100, 0)


def test_embed_stores_resumes_and_pools_it_by_avg_and_a_changed_recipe_reuses_nothing(publish, tmp_path):
    model = shutil.copytree(publish("bert", "mean"), tmp_path / "model")
    notes = pd.DataFrame({"patient_id": ["1", "1", "2"], "text": [*NOTES[:2], "a b"]})
    options = {"out": tmp_path / "out", "model": model, "encoder": "native"}
    assert longnote.embed(notes[:1], **options)["notes_encoded"] == 1
    summary, expected = longnote.embed(notes, **options), published_vectors(model, list(notes["text"]))
    assert (summary["notes_encoded"], summary["patient_width"]) == (2, 12)
    found = longnote.read_vectors(tmp_path / "out")[1]
    np.testing.assert_allclose(found, [expected[:2].mean(0), expected[2]], atol=1e-4)

    longnote.embed(precision="int8", least_cosine=0.9, **options)
    assert 1e-4 < np.abs(longnote.read_vectors(tmp_path / "out")[1] - found).max() < 0.1
    assert longnote.embed(prompt="x: ", **options)["notes_encoded"] == 3
    Dense(WIDTH, 12).save(str(model / "2_Dense"))
    assert longnote.embed(**options)["notes_encoded"] == 3


def test_only_a_model_with_a_recipe_leaves_the_papers_encoder_and_only_if_none_is_given(publish, tiny_model):
    model = publish("bert", "mean")
    assert (longnote.Encoder(model).width, longnote.Encoder(model, pooling="mean_max").width) == (12, 24)
    assert longnote.Encoder(model, encoder="bert_te_sliding").width == 4 * WIDTH
    assert longnote.Encoder(tiny_model()).width == 4 * WIDTH
    assert longnote.Encoder(model, prompt="x: ").recipe.native.prompt == "x: "
    with pytest.raises(longnote.InputError, match="needs encoder="):
        longnote.Encoder(tiny_model(), prompt="x: ").encode(["a"])


def test_a_folder_keeps_its_encoder_even_through_an_erasure(publish, tmp_path):
    notes = pd.DataFrame({"patient_id": ["1", "2", "3"], "text": NOTES})
    options = {"out": tmp_path, "model": publish("bert", "mean")}
    first = longnote.embed(notes, **options)
    assert (first["settings"]["encoder"], first["settings"]["pooling"]) == ("native", "avg")
    longnote.embed(encoder="bert_te_sliding", **options)
    again = longnote.embed(**options)
    assert (again["note_width"], again["notes_encoded"]) == (4 * WIDTH, 0)
    longnote.erase(patient="1", out=tmp_path, confirm=True)
    assert longnote.embed(**options)["note_width"] == 4 * WIDTH


def test_a_store_that_met_the_bare_weights_still_sees_their_recipe(publish, tmp_path):
    bare = shutil.copytree(publish("bert", "mean"), tmp_path / "bare")
    (bare / "modules.json").unlink()
    notes = pd.DataFrame({"patient_id": ["1"], "text": ["a b"]})
    for model, width in [(bare, 4 * WIDTH), (publish("bert", "mean"), 12)]:
        summary = longnote.embed(notes, out=tmp_path / str(width), store=tmp_path / "store", model=model)
        assert summary["note_width"] == width


def test_e5_has_its_prompts_in_every_command_and_in_a_copy_under_another_name(publish, tmp_path):
    model = shutil.copytree(publish("bert", "mean"), tmp_path / "e5-small-v2")
    (model / "config_sentence_transformers.json").unlink()
    found = longnote.Encoder(model).encode(NOTES[:2])
    np.testing.assert_allclose(found, published_vectors(model, NOTES[:2], prompt="passage: "), atol=1e-4)
    header = Header.choose(IndexSettings.load(model=model), None, None)[0]
    assert (header.prompt, header.query_prompt) == ("passage: ", "query: ")

    copy = shutil.copytree(model, tmp_path / "e5-small-v2" / "encoder")
    assert recipe_for(str(copy), "native").native.prompt == ""
    recipe_for(str(model), "native").native.save(Location.parse(copy))
    np.testing.assert_allclose(published_vectors(copy, NOTES[:2]), found, atol=1e-4)
    assert recipe_for(str(copy), "native").native.query_prompt == "query: "


def test_a_models_length_for_documents_is_its_window(publish, tmp_path):
    config = shutil.copytree(publish("bert", "mean"), tmp_path / "model") / "sentence_bert_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"document_length": 20}))
    found = longnote.Encoder(config.parent, overflow="cut").encode([sentence_of(30)])
    np.testing.assert_allclose(found, published_vectors(config.parent, [sentence_of(30)]), atol=1e-4)


@pytest.mark.parametrize("command", ["embed", "index", "audit"])
def test_every_command_asks_for_the_same_model_for_a_language(command, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    notes = pd.DataFrame({"patient_id": ["1"], "text": ["a b"]})
    options = {"encoder": "native"} if command == "embed" else {}
    with pytest.raises(longnote.InputError, match="paraphrase-multilingual-MiniLM-L12-v2"):
        getattr(longnote, command)(notes, out=tmp_path / "run", language="fr", **options)


def test_the_cls_encoders_refuse_a_decoder(tiny_model):
    with pytest.raises(longnote.InputError, match="is a decoder"):
        longnote.Encoder(tiny_model("qwen3"), encoder="bert_cls").encode(["a"])


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("modules.json", lambda m: [*m, {"type": "mine.Adapter", "path": "4"}], "mine.Adapter"),
        ("1_Pooling/config.json", lambda c: c | {"pooling_mode": "median"}, "median"),
        ("2_Dense/config.json", lambda c: c | {"activation_function": "os.system"}, "unusual dense"),
        ("2_Dense/config.json", lambda c: {}, "incomplete or damaged"),
    ],
)
def test_a_recipe_that_cannot_be_followed_is_refused(publish, tmp_path, file, change, cause):
    path = shutil.copytree(publish("bert", "mean"), tmp_path / "model") / file
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    with pytest.raises(longnote.InputError, match=cause):
        longnote.Encoder(tmp_path / "model", encoder="native").encode(["a"])
