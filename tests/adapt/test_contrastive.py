"""`adapt --model`: what it trains on, its gradients, and the folder that it leaves."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling

import longnote
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.models.native import Dense, NativeRecipe
from longnote.io.storage import Location
from longnote.schema import normalised
from longnote.tasks.adapt.contrastive.cleaning import Cleaner
from longnote.tasks.adapt.contrastive.metric import Metric
from longnote.tasks.adapt.contrastive.objective import ContrastiveLoss, Pairs, encode
from longnote.tasks.adapt.contrastive.topics import can_start_from_topics, count_tokens, start_from_topics
from longnote.training.loop import Hooks
from longnote.training.provenance import hashed, save_encoder, seen_by
from tests.support.contrastive import encoder_of, fine_tuned, random_pairs, without_bf16
from tests.support.files import write_csv
from tests.support.models import WIDTH, recipe_for

PROMPTS = {"query": "q: ", "document": "d: "}
TEMPLATE = "Call us if the pain comes back. "
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


@pytest.fixture(scope="module")
def embedding_model(tiny_model, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("embedding"))
    modules = [Transformer(tiny_model(), max_seq_length=100), Pooling(WIDTH, "mean"), Normalize()]
    SentenceTransformer(modules=modules, prompts=PROMPTS, device="cpu").save(folder, create_model_card=False)
    return folder


@pytest.fixture(scope="module")
def clean():
    return Cleaner.fit([[f"{TEMPLATE}The patient has a cough, and gout for {word}s."] for word in LETTERS])


def lettered_chart(rng, notes):
    """Each patient writes with four letters of their own choice."""
    own = rng.choice(LETTERS, 4, replace=False)
    return [" ".join(rng.choice(own, 24)) for _ in range(notes)]


def test_copied_sentences_stay_in_their_first_note_and_templates_in_none(clean):
    chart = [f"{TEMPLATE}gout for 3 years. a cough.", f"Gout for 4  years. {TEMPLATE}a rash.", "a cough."]
    assert clean(chart) == ["gout for 3 years. a cough.", "a rash."]


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("Okafor has gout.", "Gout again for Okafor", "Gout again for"),
        ("OKAFOR, ADA has GIST.", "GIST again for ada Okafor", "GIST again for"),
        ("McCoy has IgG.", "IgG again for McCoy", "IgG again for"),
        ("name: okafor\nhas gout.", "gout again for okafor", "gout again for"),
        ("Mrs Cough-Lee has gout.", "gout again for Lee", "gout again for"),
        ("mrn A12-3456 takes 500 mg.", "500 mg again for A12-3456", "500 mg again for"),
        ("born 1950-03-02 with gout.", "gout again for 1950-03-02", "gout again for"),
    ],
)
def test_a_name_or_record_number_is_in_one_note_only(clean, first, second, left):
    assert clean([first, second]) == [first, left]


def test_a_lone_note_gives_two_halves_that_share_no_name(clean):
    assert clean(["Okafor has gout. we saw Okafor today."]) == ["Okafor has gout.", "we saw  today."]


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
    vectors = torch.nn.functional.normalize(model(pairs.passages))
    scores = (vectors @ vectors.T / 0.1).exp()
    plain = -torch.stack(
        [(scores[i, i ^ 1] / (scores[i].sum() - scores[i, i])).log() for i in range(12)]
    ).mean()
    weights = list(model.model.encoder.parameters()) + list(model.model.embeddings.parameters())
    expected = torch.autograd.grad(plain, weights)
    for piece in ContrastiveLoss(torch.zeros(WIDTH), torch.eye(WIDTH), 0.1, piece_size).pieces(model, pairs):
        piece.backward()
    torch.testing.assert_close([each.grad for each in weights], list(expected), atol=1e-4, rtol=1e-3)


def test_a_resumed_run_equals_an_undisturbed_one(embedding_model):
    states, options = [], {"steps": 4, "checkpoint_steps": 2}
    whole = fine_tuned(
        Hooks(after_epoch=lambda state: states.append(deepcopy(state))), embedding_model, **options
    )
    resumed = fine_tuned(Hooks(resume_from=states[0]), embedding_model, **options)
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_topics_bring_together_tokens_that_share_notes_unless_notes_are_few(tiny_model):
    rng, recipe = np.random.default_rng(0), recipe_for(tiny_model(), "native")
    notes = [" ".join(f"{LETTERS[i]}{LETTERS[i]}" for i in rng.choice(26, 3)) for _ in range(300)]
    counts, tokenizer = count_tokens(notes, recipe), recipe.checkpoint.load_tokenizer()
    together = [tokenizer.convert_tokens_to_ids([letter, f"##{letter}"]) for letter in LETTERS]

    def likeness(counts):
        model = recipe.checkpoint.load_model()
        start_from_topics(model, counts, 0)
        rows = model.get_input_embeddings().weight.detach()[torch.tensor(together)]
        return torch.cosine_similarity(rows[:, 0], rows[:, 1]).mean()

    assert abs(likeness(counts[:50])) < 0.15
    assert likeness(counts) > 0.4


def test_only_a_bert_whose_vector_is_its_mean_starts_from_topics(embedding_model, tiny_model):
    recipe = recipe_for(embedding_model, "native")
    assert can_start_from_topics(recipe)
    for change in ({"poolings": ("cls",)}, {"steps": (None, Dense("weights", "Identity", ""), None)}):
        assert not can_start_from_topics(replace(recipe, native=replace(recipe.native, **change)))
    assert not can_start_from_topics(recipe_for(tiny_model("modernbert"), "native"))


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


@pytest.mark.slow
def test_patients_with_one_note_teach_a_model_that_keeps_its_prompts(shared_ray, embedding_model, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"patient_id": f"p{i}", "note_id": f"n{i}", "text": lettered_chart(rng, 1)[0]} for i in range(300)
    ]
    options = {"steps": 20, "batch_size": 32, "length": 20, "learning_rate": 3e-3, "word_learning_rate": 0.03}
    notes = write_csv(tmp_path / "notes.csv", rows)
    summary = longnote.adapt(notes, model=embedding_model, out=tmp_path / "out", **options)
    assert summary["steps"] == 20
    assert summary["curve"][-1]["loss"] < 0.9 * summary["curve"][0]["loss"]
    assert summary["own_chart"]["after"]["first"] > summary["own_chart"]["before"]["first"] + 0.1
    folder = tmp_path / "out/adapt/model"
    assert SentenceTransformer(str(folder), device="cpu").prompts == PROMPTS
    seen = seen_by(Location.parse(folder))
    assert seen < hashed(row["patient_id"] for row in rows)
    assert len(seen) == summary["patients"]
    assert not list((tmp_path / "out").glob("cache/adapt/*"))


@pytest.mark.slow
def test_pretraining_keeps_the_recipe(shared_ray, embedding_model, tmp_path):
    rows = [{"patient_id": letter, "note_id": letter, "text": f"{letter} has gout"} for letter in LETTERS]
    longnote.pretrain(
        write_csv(tmp_path / "notes.csv", rows), model=embedding_model, steps=0, out=tmp_path / "out"
    )
    start, made = (
        Checkpoint.resolve(str(folder)) for folder in (embedding_model, tmp_path / "out/pretrain/model")
    )
    assert NativeRecipe.of(made) == NativeRecipe.of(start)
    assert SentenceTransformer(made.name, device="cpu").prompts == PROMPTS
