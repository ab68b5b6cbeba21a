"""Models that transformers would load wrongly, or that fail for another cause than it names."""

import json
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Router, Transformer

import longnote
from longnote.encoders.models import loading
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.errors import InputError
from longnote.tasks.search.header import Header
from longnote.tasks.search.settings import IndexSettings
from tests.support.charts import chart_rows
from tests.support.models import WIDTH, recipe_for

SIZE = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def copy_with(model, folder, **changes):
    config = shutil.copytree(model, folder) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return str(folder)


def with_tokenizer_of(source, model, folder):
    model.save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("qwen3", {"auto_map": {"AutoModel": "modeling_qwen.Qwen3Model"}}),  # as gte-Qwen2
        ("bert", {"auto_map": {"AutoConfig": "own.BertConfig", "AutoModel": "own.BertModel"}}),
        ("bert", {"auto_map": {"AutoConfig": "own.NewConfig", "AutoModel": "own.New"}, "model_type": "new"}),
    ],
)
def test_a_model_that_needs_its_own_code_is_refused(tiny_model, tmp_path, family, changes):
    with pytest.raises(InputError, match="code of its own"):
        Checkpoint.resolve(copy_with(tiny_model(family), tmp_path / "model", **changes))


def test_a_model_whose_code_transformers_has_taken_over_is_accepted(tiny_model, tmp_path):
    classes = {"AutoConfig": "own.ModernBertConfig", "AutoModel": "own.ModernBertModel"}
    assert (
        Checkpoint.resolve(copy_with(tiny_model("modernbert"), tmp_path / "m", auto_map=classes)).width
        == WIDTH
    )


@pytest.fixture
def like_biobert(tiny_model, tmp_path):
    """Its vocab.txt has capitals in place of digits, and no file says whether to lower-case."""
    folder = shutil.copytree(tiny_model(), tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    vocabulary = hf.AutoTokenizer.from_pretrained(tiny_model()).get_vocab()
    words = "\n".join(sorted(vocabulary, key=vocabulary.get))
    (folder / "vocab.txt").write_text(words.translate(str.maketrans("0123456789", "ABCDEFGHIJ")))
    return folder


def test_a_cased_vocabulary_keeps_the_case_and_reuses_no_lower_cased_vector(like_biobert, tiny_model):
    found = longnote.Encoder(like_biobert, encoder="bert_te").encode(["A a B"])
    np.testing.assert_allclose(found, longnote.Encoder(tiny_model(), encoder="bert_te").encode(["0 a 1"]))
    assert recipe_for(str(like_biobert)).describe("fp32")["keeps_case"]
    (like_biobert / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert "keeps_case" not in recipe_for(str(like_biobert)).describe("fp32")


def test_an_index_or_matcher_that_was_made_of_lower_cased_text_goes_on_reading_it_so(like_biobert, tmp_path):
    def is_cased(encoder):
        return not np.allclose(*encoder.encode(["A B", "a b"]))

    header = Header.choose(IndexSettings.load(model=like_biobert), None, None)[0]
    earlier = replace(header, keeps_case=False)
    assert (is_cased(header.encoder()), is_cased(earlier.encoder())) == (True, False)
    assert not header.fits(earlier)

    longnote.audit(pd.DataFrame(chart_rows(12)), out=tmp_path / "run", model=like_biobert)
    fitted = tmp_path / "run/audit/model"
    assert is_cased(longnote.Matcher.load(fitted).encoder)
    (file,) = fitted.glob("*.json")
    card = json.loads(file.read_text())
    del card["encoding"]["keeps_case"]
    file.write_text(json.dumps(card))
    assert not is_cased(longnote.Matcher.load(fitted).encoder)


def test_a_model_of_text_and_images_encodes_text_unless_it_needs_both(tiny_model, tmp_path):
    text = hf.AutoConfig.from_pretrained(tiny_model("qwen3"))
    vision = hf.CLIPVisionConfig(image_size=8, patch_size=4, **SIZE)
    model = hf.LlavaModel(hf.LlavaConfig(text_config=text, vision_config=vision)).eval()
    folder = with_tokenizer_of(tiny_model("qwen3"), model, tmp_path / "llava")
    encoder = longnote.Encoder(folder, encoder="bert_te", pooling="avg")
    ids = hf.AutoTokenizer.from_pretrained(folder)("a b c", return_tensors="pt")["input_ids"]
    np.testing.assert_allclose(encoder.encode(["a b c"]), model(ids)[0].mean(1).detach(), atol=1e-5)

    clip = hf.CLIPModel(hf.CLIPConfig(text_config=SIZE | {"vocab_size": 200}, vision_config=vision.to_dict()))
    with pytest.raises(InputError, match="text alone"):
        Checkpoint.resolve(with_tokenizer_of(tiny_model(), clip, tmp_path / "clip"))


def test_a_t5_encoder_and_a_router_are_refused_as_what_they_are(tiny_model, tmp_path):
    t5 = hf.T5EncoderModel(
        hf.T5Config(vocab_size=200, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    )
    with pytest.raises(InputError, match="encoder-decoder, or half of one"):
        Checkpoint.resolve(with_tokenizer_of(tiny_model(), t5, tmp_path / "t5"))
    router = Router.for_query_document([Transformer(tiny_model())], [Transformer(tiny_model(seed=1))])
    SentenceTransformer(modules=[router], device="cpu").save(str(tmp_path / "two"), create_model_card=False)
    with pytest.raises(InputError, match="is a Router"):
        Checkpoint.resolve(str(tmp_path / "two"))


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="It reads Linux's map of a process.")
@pytest.mark.parametrize(("family", "is_decoder"), [("bert", False), ("qwen3", True)])
def test_inspecting_a_model_leaves_its_weights_in_their_file(tiny_model, tmp_path, family, is_decoder):
    model = hf.AutoModel.from_pretrained(tiny_model(family), dtype=torch.bfloat16)
    folder = with_tokenizer_of(tiny_model(family), model, tmp_path)
    assert Checkpoint.resolve(folder).is_decoder == is_decoder
    inspected = loading._load_checked(tmp_path, "model")[1]
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if folder in line]
    mapped = [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]
    assert all(any(weights.data_ptr() in place for place in mapped) for weights in inspected.parameters())


class GatedHub(BaseHTTPRequestHandler):
    """As the hub does, it describes the model to anyone, and refuses its files."""

    def do_GET(self):
        names = ["config.json", "model.safetensors"]
        if "/tree/" in self.path:
            body = [{"type": "file", "path": name, "size": 1, "oid": "b" * 40} for name in names]
        else:
            body = {"id": "ward/bert", "sha": "a" * 40, "siblings": [{"rfilename": name} for name in names]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()


def test_a_gated_model_asks_for_the_token(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        address = f"http://127.0.0.1:{hub.server_port}"
        on_loopback = partial(
            huggingface_hub.snapshot_download, endpoint=address, cache_dir=tmp_path, token=False
        )
        monkeypatch.setattr(huggingface_hub, "snapshot_download", on_loopback)
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            for _ in range(2):  # the first try leaves an empty snapshot in the cache
                with pytest.raises(InputError, match=r"is gated.*HF_TOKEN"):
                    Checkpoint.resolve("ward/bert")
        finally:
            hub.shutdown()
