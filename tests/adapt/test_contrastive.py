"""`adapt --model`: what it trains on, its gradients, and the folder that it leaves."""

import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling

import longnote
from longnote.encoders.earlier import EarlierVectors
from longnote.encoders.embedding import Embedding
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.models.native import NativeRecipe
from longnote.encoders.settings import VectorSettings
from longnote.io.storage import Location
from longnote.matcher.settings import MatcherSettings
from longnote.schema import normalised
from longnote.tasks.adapt.contrastive.metric import Metric
from longnote.tasks.adapt.contrastive.objective import ContrastiveLoss, Pairs, encode
from longnote.tasks.adapt.contrastive.worker import fine_tune
from longnote.tasks.adapt.settings import ContrastiveSettings
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.study.design import with_encoder_of
from longnote.training.loop import Hooks
from longnote.training.provenance import hashed, record_patients, save_encoder, seen_by
from tests.support.charts import note_of
from tests.support.contrastive import encoder_of, fine_tuned, random_pairs, without_bf16
from tests.support.files import write_csv
from tests.support.models import WIDTH

PROMPTS = {"query": "q: ", "document": "d: "}
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


@pytest.fixture(scope="module")
def embedding_model(tiny_model, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("embedding"))
    modules = [Transformer(tiny_model(), max_seq_length=100), Pooling(WIDTH, "mean"), Normalize()]
    SentenceTransformer(modules=modules, prompts=PROMPTS, device="cpu").save(folder, create_model_card=False)
    return folder


def test_neither_the_patients_own_passages_nor_look_alikes_are_negatives():
    passages = [tuple(range(start, start + 10)) for start in (0, 20, 40, 60, 1, 80, 100, 120)]
    ignored = Pairs(passages, np.array([0, 0, 0, 0, 1, 1, 2, 2])).ignored()
    assert np.flatnonzero(~ignored[0]).tolist() == [1, 5, 6, 7]
    assert np.flatnonzero(~ignored[1]).tolist() == [0, 5, 6, 7]
    assert np.flatnonzero(~ignored[6]).tolist() == [0, 1, 2, 3, 4, 5, 7]


@pytest.mark.parametrize("piece_size", [1, 5, 12])
@without_bf16
def test_cached_gradients_equal_the_plain_ones(embedding_model, piece_size):
    model, pairs = encoder_of(embedding_model), random_pairs(6, 0)
    vectors = model(pairs.passages)
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(dim=0))
    scores = (vectors @ vectors.T / 0.1).exp()
    plain = -torch.stack(
        [(scores[i, i ^ 1] / (scores[i].sum() - scores[i, i])).log() for i in range(12)]
    ).mean()
    weights = list(model.model.encoder.parameters()) + list(model.model.embeddings.parameters())
    expected = torch.autograd.grad(plain, weights)
    for piece in ContrastiveLoss(torch.eye(WIDTH), 0.1, piece_size).pieces(model, pairs):
        piece.backward()
    torch.testing.assert_close([each.grad for each in weights], list(expected), atol=1e-4, rtol=1e-3)


@without_bf16
def test_training_brings_together_new_passages_that_share_tokens(embedding_model):
    def alike(count, seed):
        rng = np.random.default_rng(seed)
        own = [rng.choice(np.arange(8, 90), 4, replace=False) for _ in range(count)]
        passages = [tuple(rng.choice(tokens, 10).tolist()) for tokens in own for _ in range(2)]
        return Pairs(passages, np.arange(count).repeat(2))

    def batches(first):
        return (alike(32, step) for step in range(first, settings.steps))

    settings = ContrastiveSettings(steps=40, learning_rate=3e-3, word_learning_rate=0.03)
    curve, _ = fine_tune(encoder_of(embedding_model), batches, alike(100, 99), settings, 0, Hooks())
    assert curve[-1]["loss"] < 0.75 * curve[0]["loss"]


def test_a_resumed_run_equals_an_undisturbed_one(embedding_model):
    states, options = [], {"steps": 4, "checkpoint_steps": 2}
    whole = fine_tuned(
        Hooks(after_epoch=lambda state: states.append(deepcopy(state))), embedding_model, **options
    )
    resumed = fine_tuned(Hooks(resume_from=states[0]), embedding_model, **options)
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


@pytest.mark.parametrize("has_recipe", [True, False])
@without_bf16
def test_the_saved_metric_follows_the_models_own_recipe(embedding_model, tiny_model, tmp_path, has_recipe):
    start = Checkpoint.resolve(embedding_model if has_recipe else tiny_model())
    metric = Metric.fit(encode(encoder_of(start.name), random_pairs(40, 0).passages, 80).numpy())
    metric.save_after(NativeRecipe.of(start), start, Location.parse(tmp_path))
    save_encoder(start.load_model(), start.load_tokenizer(), set(), Location.parse(tmp_path))
    texts = ["gout again", "a rash on 2 legs"]
    before, after = (SentenceTransformer(str(folder), device="cpu") for folder in (start.name, tmp_path))
    expected = normalised((before.encode_document(texts) - metric.centre) @ metric.projection)
    np.testing.assert_allclose(after.encode_document(texts), expected, atol=1e-4)
    np.testing.assert_allclose(
        longnote.Encoder(tmp_path, encoder="native").encode(texts), expected, atol=1e-4
    )
    assert (after.prompts, after.max_seq_length) == (before.prompts, before.max_seq_length)


def test_patients_with_one_note_teach_a_model_that_keeps_its_prompts(shared_ray, embedding_model, tmp_path):
    rows = [
        {"patient_id": f"p{i}", "note_id": f"n{i}", "text": f"{note_of(i, 0, 0)}. {note_of(i, 1, 0)}."}
        for i in range(300)
    ]
    for row in rows[:4]:
        row["text"] += " zebulon"
    options = {"steps": 20, "batch_size": 32, "length": 24, "learning_rate": 1e-3, "word_learning_rate": 0.01}
    notes = write_csv(tmp_path / "notes.csv", rows)
    summary = longnote.adapt(notes, model=embedding_model, out=tmp_path / "out", **options)
    assert summary["steps"] == 20
    assert summary["curve"][-1]["loss"] < summary["curve"][0]["loss"]
    assert summary["own_chart"]["after"]["mrr"] > summary["own_chart"]["before"]["mrr"] + 0.1
    folder = tmp_path / "out/adapt/model"
    theirs = SentenceTransformer(str(folder), device="cpu")
    texts = [note_of(500, 0), "zebulon"]
    np.testing.assert_allclose(
        longnote.Encoder(folder).encode(texts), theirs.encode_document(texts), atol=1e-4
    )
    assert note_of(0, 0, 0).split()[0] in theirs.tokenizer.get_vocab()
    assert "zebulon" not in theirs.tokenizer.get_vocab()
    assert theirs.prompts == PROMPTS
    seen = seen_by(Location.parse(folder))
    assert seen < hashed(row["patient_id"] for row in rows)
    assert len(seen) == summary["patients"]
    assert not list((tmp_path / "out").glob("cache/adapt/*"))


def test_an_adapted_model_is_read_by_its_recipe_unless_told_otherwise(embedding_model, tmp_path):
    folder = shutil.copytree(embedding_model, tmp_path / "model")
    record_patients(Location.parse(folder), set(), token_types=False, is_adapted=True)
    checkpoint = Checkpoint.resolve(str(folder))

    def embeds_with(earlier_model, **given):
        earlier = EarlierVectors("bert_te_sliding", earlier_model, "en")
        return Embedding.of(VectorSettings.load(model=folder, **given), earlier=earlier).settings.encoder

    assert embeds_with(None) == "native"
    assert embeds_with(None, encoder="bert_te") == "bert_te"
    assert embeds_with(checkpoint.name) == "bert_te_sliding"
    assert longnote.Matcher.from_settings(MatcherSettings.load(model=folder)).recipe.native
    study = OutcomeSettings.load(labels="labels.csv", method="stack", model=folder)
    assert with_encoder_of({"stack": checkpoint}, study).encoder == "native"


@pytest.mark.slow
def test_pretraining_keeps_the_recipe_and_the_record(shared_ray, embedding_model, tmp_path):
    rows = [{"patient_id": letter, "note_id": letter, "text": f"{letter} has gout"} for letter in LETTERS]
    adapted = shutil.copytree(embedding_model, tmp_path / "adapted")
    record_patients(Location.parse(adapted), set(), token_types=False, is_adapted=True)
    longnote.pretrain(write_csv(tmp_path / "notes.csv", rows), model=adapted, steps=0, out=tmp_path / "out")
    start, made = (
        Checkpoint.resolve(str(folder)) for folder in (embedding_model, tmp_path / "out/pretrain/model")
    )
    assert NativeRecipe.of(made) == NativeRecipe.of(start)
    assert made.is_adapted
    assert not start.is_adapted
    assert SentenceTransformer(made.name, device="cpu").prompts == PROMPTS
