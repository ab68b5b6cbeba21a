"""Static models, against sentence-transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer

import longnote
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.io.store import Store
from tests.support.charts import chart_rows
from tests.support.models import WIDTH, save_static_model
from tests.support.outcomes import cohort

ROWS = pd.DataFrame(chart_rows(30))
TEXTS = [*ROWS["text"][:3], " ".join(ROWS["text"]).upper(), "Unheard-of\twords,\n\n" + ROWS["text"][0], ""]


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    return save_static_model(tmp_path_factory.mktemp("static"), [*ROWS["text"], *cohort(20)["text"]], 64)


def published(model, texts):
    return SentenceTransformer(str(model), device="cpu").encode_document(list(texts))


def in_a_subfolder(static, folder):
    shutil.copytree(static, folder)
    modules = json.loads((folder / "modules.json").read_text())
    modules[0] |= {"path": "0_StaticEmbedding", "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "0_StaticEmbedding").mkdir()
    for name in ("model.safetensors", "tokenizer.json"):
        (folder / name).rename(folder / "0_StaticEmbedding" / name)


def as_model2vec(static, folder):
    """With shared rows, and a tokenizer that would add special tokens, and whose tokens hold blanks."""
    folder.mkdir()
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXTS, 400, special_tokens=["<s>"], show_progress=False)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", None, [("<s>", 0)])
    tokenizer.save(str(folder / "tokenizer.json"))
    torch.manual_seed(0)
    tensors = {"embeddings": torch.randn(50, WIDTH), "mapping": torch.randint(50, [400])}
    save_file(tensors | {"weights": torch.rand(400)}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "model2vec", "normalize": True}))
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (path, kind) in enumerate([(".", "StaticEmbedding"), ("1_Normalize", "Normalize")])
    ]
    (folder / "modules.json").write_text(json.dumps(modules))


@pytest.mark.parametrize("write", [shutil.copytree, in_a_subfolder, as_model2vec])
def test_a_note_of_any_length_has_the_published_vector(static, tmp_path, write):
    write(static, model := tmp_path / "model")
    np.testing.assert_allclose(longnote.Encoder(model).encode(TEXTS), published(model, TEXTS), atol=1e-5)


def test_a_model2vec_folder_needs_no_list_of_modules(static, tmp_path):
    as_model2vec(static, model := tmp_path / "model")
    expected = published(model, TEXTS)
    (model / "modules.json").unlink()
    np.testing.assert_allclose(longnote.Encoder(model).encode(TEXTS), expected, atol=1e-5)


def test_embed_keys_the_store_by_the_table_and_needs_no_gpu_where_the_store_took_fp16(static, tmp_path):
    Store(Location.parse(tmp_path / "run/store")).keep_precision("fp16")
    dry = longnote.embed(ROWS, out=tmp_path / "run", model=static, dry_run=True)
    for model in (static, save_static_model(tmp_path / "other", ROWS["text"], 64, seed=1)):
        summary = longnote.embed(ROWS, out=tmp_path / "run", model=model, device="gpu")
        assert (summary["notes_encoded"], summary["precision"], summary["device"]) == (120, "fp32", "cpu")
        assert summary["tokens"] == summary["tokens_encoded"] == dry["tokens"]
        found = pd.read_parquet(tmp_path / "run/embed/notes").set_index("note_id")["vector"][ROWS["note_id"]]
        np.testing.assert_allclose(np.stack(found), published(model, ROWS["text"]), atol=1e-5)


def test_rays_workers_encode_with_a_model_in_a_subfolder(shared_ray, static, tmp_path):
    in_a_subfolder(static, model := tmp_path / "model")
    summary = longnote.embed(ROWS, out=tmp_path / "run", model=model, workers=1)
    assert "driver" not in summary["texts_encoded_by_node"]
    found = pd.read_parquet(tmp_path / "run/embed/notes").set_index("note_id")["vector"][ROWS["note_id"]]
    np.testing.assert_allclose(np.stack(found), published(model, ROWS["text"]), atol=1e-5)


def test_the_audit_and_the_index_use_the_vectors_that_embed_made(static, tmp_path):
    longnote.embed(ROWS, out=tmp_path, model=static, passages=True)
    assert longnote.audit(out=tmp_path, model=static)["notes_encoded"] == 0
    scores = longnote.Matcher.load(tmp_path / "audit/model").score(ROWS).set_index("note_id")
    audited = pd.read_parquet(tmp_path / "audit/scores.parquet").set_index("note_id")
    np.testing.assert_allclose(scores["suspicion"], audited["suspicion"][scores.index], atol=1e-3)
    assert longnote.index(out=tmp_path, model=static)["notes_encoded"] == 0
    assert longnote.Index.open(tmp_path).search(ROWS["text"][50])["note_id"][0] == ROWS["note_id"][50]
    assert Store(Location.parse(tmp_path / "store")).automatic_precision is None


def test_an_outcome_model_is_saved_with_its_static_model(static, tmp_path):
    in_a_subfolder(static, model := tmp_path / "model")
    table = cohort(80)
    labels = table[["patient_id", "is_ill"]]
    longnote.outcome(
        table[["patient_id", "text"]], labels=labels, out=tmp_path, model=model, method="xgboost", seeds=1
    )
    saved = next(Path(tmp_path, "outcome").glob("**/encoder"))
    np.testing.assert_allclose(longnote.Encoder(saved).encode(TEXTS), published(model, TEXTS), atol=1e-5)


def test_what_a_static_model_cannot_do_is_refused(static, tmp_path):
    with pytest.raises(InputError, match="is static"):
        longnote.Encoder(static, encoder="bert_cls").encode(["a"])
    shutil.copytree(static, model := tmp_path / "model")
    save_file({"embedding.weight": torch.ones(5, 4)}, model / "model.safetensors")
    with pytest.raises(InputError, match="does not fit its weights"):
        longnote.Encoder(model).encode(["a"])
