import json
import shutil
import socket

import huggingface_hub
import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, BertForMaskedLM

import longnote
from longnote.encoders.catalog import ENCODERS
from longnote.encoders.inputs.batching import Template
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.tasks.pretrain.start import load_language_model
from longnote.training.provenance import save_encoder


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def reconfigure(**changes):
    def damage(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (drop_a_weight, "missing or do not fit"),
        (reconfigure(intermediate_size=64), "missing or do not fit"),
        (reconfigure(num_hidden_layers=1), "missing or do not fit"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no weights"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "does not load"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer"),
    ],
)
def test_a_damaged_model_is_refused_rather_than_filled_with_random_weights(folder, damage, cause):
    damage(folder)
    with pytest.raises(InputError, match=cause):
        Checkpoint.resolve(str(folder))


def test_weights_that_changed_after_they_were_fingerprinted_are_refused(folder, tiny_model):
    checkpoint = Checkpoint.resolve(str(folder))
    shutil.copytree(tiny_model(seed=1), folder, dirs_exist_ok=True)
    with pytest.raises(InputError, match="changed"):
        checkpoint.load_model()


def test_a_model_folder_needs_no_network(folder, monkeypatch):
    asked = []

    def refuse(*arguments):
        asked.append(arguments)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    checkpoint = Checkpoint.resolve(str(folder))
    checkpoint.load_model()
    checkpoint.load_tokenizer()
    assert asked == []


def test_workers_load_the_drivers_revision_after_the_hub_has_moved_on(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--ward--bert"
    (repository / "refs").mkdir(parents=True)
    resolved = []
    for seed, revision in enumerate(["a" * 40, "b" * 40]):
        shutil.copytree(tiny_model(seed=seed), repository / "snapshots" / revision)
        (repository / "refs/main").write_text(revision)
        resolved.append(Checkpoint.resolve("ward/bert"))
    assert [checkpoint.folder().name for checkpoint in resolved] == ["a" * 40, "b" * 40]


def test_a_model_saved_with_a_task_head_is_accepted(folder):
    BertForMaskedLM.from_pretrained(folder).save_pretrained(folder)
    assert Checkpoint.resolve(str(folder)).width == 16


@pytest.mark.parametrize(("family", "window"), [("bert", 64), ("camembert", 64), ("xlnet", 512)])
def test_the_window_is_the_models_limit_if_that_is_lower(tiny_model, family, window):
    recipe = Recipe.of(
        ENCODERS["bert_te_sliding"], Checkpoint.resolve(tiny_model(family, 64)), EncodingSettings()
    )
    assert (recipe.window, recipe.stride) == (window, window // 2)


def described(model, encoder="bert_te_sliding", precision="fp32", **options):
    return Recipe.of(ENCODERS[encoder], Checkpoint.resolve(str(model)), EncodingSettings(**options)).describe(
        precision
    )


def test_the_fingerprint_covers_all_that_changes_a_vector(tiny_model):
    model = tiny_model()
    changes = [{"stride": 9}, {"window": 99}, {"unit": "note"}, {"overflow": "cut"}, {"language": "fr"}]
    recipes = [described(model), described(tiny_model(seed=1)), described(model, precision="bf16")]
    recipes += [described(model, **change) for change in changes]
    assert len({json.dumps(recipe) for recipe in recipes}) == len(recipes)


def test_the_fingerprint_covers_nothing_else(tiny_model, folder):
    assert described(folder, "bert_cls_sliding", token_budget=7) == described(tiny_model())


@pytest.mark.parametrize("options", [{"window": 513}, {"window": 2}, {"stride": 511}])
def test_an_impossible_window_or_stride_is_refused(tiny_model, options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        described(tiny_model(), **options)


def test_a_cached_model_is_used_when_a_proxy_refuses_the_hub(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    shutil.copytree(tiny_model(), tmp_path / "models--ward--bert/snapshots" / ("a" * 40))
    (tmp_path / "models--ward--bert/refs").mkdir()
    (tmp_path / "models--ward--bert/refs/main").write_text("a" * 40)
    real = huggingface_hub.snapshot_download

    def behind_a_proxy(*arguments, local_files_only=False, **options):
        if not local_files_only:
            raise type("ProxyError", (Exception,), {})("403 Forbidden")
        return real(*arguments, local_files_only=True, **options)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", behind_a_proxy)
    assert Checkpoint.resolve("ward/bert").load_model().config.hidden_size == 16
    with pytest.raises(InputError, match=r"\(ProxyError\).*model folder"):
        Checkpoint.resolve("ward/other")


@pytest.mark.parametrize("is_special", [True, False])
def test_only_a_special_token_may_lie_beyond_the_embeddings_as_in_camembert_base(
    tiny_model, tmp_path, is_special
):
    folder = shutil.copytree(tiny_model("camembert"), tmp_path / "model")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<spare>"], special_tokens=is_special)
    tokenizer.save_pretrained(folder)
    if not is_special:
        with pytest.raises(InputError, match="does not fit"):
            Checkpoint.resolve(str(folder))
        return
    found = longnote.Encoder(folder, encoder="bert_te").encode(["a <spare>", "a <unk>"])
    np.testing.assert_allclose(found[0], found[1], atol=1e-6)
    assert load_language_model(Checkpoint.resolve(str(folder)), 0).vocabulary == len(tokenizer) - 1


def test_xlnet_gets_its_token_types_unless_the_first_release_trained_it_without(tiny_model, tmp_path):
    def last_types(folder):
        return Template.of(Checkpoint.resolve(str(folder)).load_tokenizer()).types_after

    old = shutil.copytree(tiny_model("xlnet"), tmp_path / "old")
    (old / "longnote.json").write_text('{"format": 1, "patients_seen": []}')
    assert (last_types(tiny_model("xlnet")), last_types(old)) == ((0, 2), None)
    assert described(tiny_model("xlnet")) == described(old) | {"token_types": True}
    assert "token_types" not in described(old)
    for folder in (old, tiny_model("xlnet")):  # and what is trained from either keeps its way
        checkpoint, saved = Checkpoint.resolve(str(folder)), tmp_path / "saved"
        save_encoder(checkpoint.load_model(), checkpoint.load_tokenizer(), set(), Location.parse(saved))
        assert last_types(saved) == last_types(folder)
