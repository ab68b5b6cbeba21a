"""Every method, without Ray."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from longnote.encoders.inference.forward import SegmentEncoder
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.segments import Segmenter
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.methods.base import Training
from longnote.tasks.outcome.methods.objective import network_outputs
from longnote.tasks.outcome.methods.snippets import tune_on_snippets
from longnote.tasks.outcome.methods.words import numbered
from longnote.tasks.outcome.saved import FittedWeights, SavedModel
from longnote.tasks.outcome.settings import MethodSettings
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.text.words import words
from longnote.training.documents import join_notes, snippet_recipe
from longnote.training.loop import Hooks

COUNT = 240
LABELS = np.arange(COUNT) % 2.0
SPLIT = LabelledSplit(LABELS, np.arange(140), np.arange(140, 170), np.arange(170, COUNT), 0)
SETTINGS = MethodSettings(
    epochs=12, batch_size=16, learning_rate=1e-2, word_width=8, word_learning_rate=2e-2, patience=12
).model_copy(update={"snippet_epochs": 2, "snippet_learning_rate": 3e-3, "piece_size": 32})


def filler(rng, count):
    return " ".join(rng.choice(list("cdefghij"), count))


def marked_texts():
    """The label is one word, somewhere in a few sentences."""
    rng = np.random.default_rng(0)
    return [
        "\n\n".join(
            rng.permutation([filler(rng, 1 + i % 5), filler(rng, 2), f"{'ab'[int(label)]} {filler(rng, 1)}"])
        )
        for i, label in enumerate(LABELS)
    ]


def score(method, *arguments):
    return expit(method_named(method).score(*arguments)[:, 0])


def auroc_on_test(method, learned, inputs, settings=SETTINGS):
    return roc_auc_score(
        LABELS[SPLIT.test], score(method, learned, [inputs[i] for i in SPLIT.test], settings)
    )


def through_disk(learned, folder):
    SavedModel(Location.parse(folder)).write({}, learned)
    return SavedModel(Location.parse(folder)).learned()


def assert_batch_changes_no_score(method, learned, inputs):
    alone = [score(method, learned, [one], SETTINGS)[0] for one in inputs[:10]]
    assert score(method, learned, inputs[:10], SETTINGS) == pytest.approx(alone, abs=1e-6)


def cls_states(model, segmenter, texts):
    cut = segmenter(texts)
    states = SegmentEncoder(model.backbone, segmenter.tokenizer)(cut.distinct)[:, 2]
    return [states[own] for own in np.split(cut.sequence, cut.starts[1:])]


@pytest.mark.parametrize("method", ["lstm", "lstm_attention", "han", "rcnn"])
def test_a_word_network_learns_and_padding_changes_no_score(method, tmp_path):
    texts = marked_texts()
    texts[SPLIT.test[0]] += " unseen"
    texts[SPLIT.validation[0]] += " unseen"
    learned = method_named(method).fit(Training(texts, SPLIT, SETTINGS))
    learned = through_disk(learned, tmp_path)
    assert "unseen" not in learned.parts["vocabulary"]
    assert auroc_on_test(method, learned, texts) > 0.95
    assert_batch_changes_no_score(method, learned, ["", *texts])


@pytest.mark.parametrize("family", ["xlnet", "bert"])
def test_the_bilstm_learns_an_outcome_of_order_alone_and_the_mean_cannot(tiny_model, family):
    """Every example has the same two telling notes, each a snippet long, among others. Only their order differs."""
    rng, texts = np.random.default_rng(0), []
    for label in LABELS:
        notes = [filler(rng, 4) for _ in range(rng.integers(2, 6))]
        first, second = np.sort(rng.choice(len(notes), 2, replace=False))[:: 1 if label else -1]
        notes[first], notes[second] = "a a a a", "b b b b"
        texts.append(join_notes(notes, clean=False))
    segmenter = Segmenter(snippet_recipe(Checkpoint.resolve(tiny_model(family)), 6))
    settings = SETTINGS.model_copy(update={"snippet_epochs": 1, "snippet_learning_rate": 1e-4, "epochs": 25})
    tuned, _ = tune_on_snippets(segmenter, texts, SPLIT, settings, Hooks(), "cpu")
    head, states = FittedWeights.of(tuned.head), cls_states(tuned, segmenter, texts)
    learned = method_named(family).fit(Training(states, SPLIT, settings, head=head))
    assert auroc_on_test(family, learned, states) > 0.9
    assert auroc_on_test("clinical_xlnet_mean", head, states) == pytest.approx(0.5, abs=0.17)
    np.testing.assert_array_equal(learned.arrays["summarise.0.weight"], head.arrays["summarise.0.weight"])
    assert_batch_changes_no_score(family, learned, states)


@pytest.mark.parametrize("family", ["xlnet", "bert"])
def test_pre_finetuning_learns_and_the_mean_is_that_of_its_snippets(tiny_model, family):
    rng = np.random.default_rng(0)
    texts = [
        " ".join(rng.choice(list("abc" if label else "xyz"), 3 + i % 9)) for i, label in enumerate(LABELS)
    ]
    segmenter = Segmenter(snippet_recipe(Checkpoint.resolve(tiny_model(family)), 6))
    settings = SETTINGS.model_copy(update={"snippet_epochs": 4})
    tuned, curve = tune_on_snippets(segmenter, texts, SPLIT, settings, Hooks(), "cpu")
    assert max(curve[1:]) > 0.95
    # One at a time and unpadded, from the tokenizer's own ids.
    tokens = [segmenter.tokenizer.encode(text, add_special_tokens=False) for text in texts[:12]]
    snippets = [[tuple(ids[i : i + 4]) for i in range(0, len(ids), 4)] for ids in tokens]
    expected = [expit(network_outputs(tuned, own, 1)).mean() for own in snippets]
    assert expit(network_outputs(tuned, snippets[6], 8)).mean() == pytest.approx(expected[6], abs=1e-5)
    found = score(
        "clinical_xlnet_mean",
        FittedWeights.of(tuned.head),
        cls_states(tuned, segmenter, texts[:12]),
        settings,
    )
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_resumed_network_equals_an_undisturbed_one():
    states, settings = [], SETTINGS.model_copy(update={"epochs": 3})
    hooks = Hooks(after_epoch=lambda state: states.append(deepcopy(state)))
    whole = method_named("lstm").fit(Training(marked_texts(), SPLIT, settings, hooks=hooks))
    resumed = method_named("lstm").fit(Training(marked_texts(), SPLIT, settings, hooks=Hooks(states[0])))
    assert resumed.curve == whole.curve != []
    torch.testing.assert_close(resumed.arrays, whole.arrays, atol=0, rtol=0)


def test_saved_tfidf_scores_as_scikit_learn_does_on_the_training_examples(tmp_path):
    texts = np.array([f"{text} é{i}" for i, text in enumerate(marked_texts())])
    learned = through_disk(method_named("tfidf").fit(Training(texts, SPLIT, SETTINGS, {"C": 3})), tmp_path)
    reference = make_pipeline(
        TfidfVectorizer(analyzer=words, sublinear_tf=True), LogisticRegression(C=3, tol=1e-8)
    )
    expected = reference.fit(texts[SPLIT.train], LABELS[SPLIT.train]).predict_proba(texts)[:, 1]
    assert score("tfidf", learned, texts, SETTINGS) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("method", ["tfidf", "stack_words"])
def test_a_sign_is_learned(method, tmp_path):
    rng = np.random.default_rng(0)
    inputs = [f"{filler(rng, 5)} HER2{'-+'[int(label)]}, {filler(rng, 5)}" for label in LABELS]
    if method == "stack_words":
        inputs = [{"text": text, "covariates": {}} for text in inputs]
    learned = through_disk(method_named(method).fit(Training(inputs, SPLIT, SETTINGS)), tmp_path)
    assert auroc_on_test(method, learned, inputs) == 1
    assert learned.parts["vocabulary"][learned.arrays["influence"].argmax()] == "her2+"


def test_a_model_that_names_no_tokeniser_reads_words_without_their_signs():
    arrays = {"idf": np.ones(2), "weights": np.array([1.0, 2.0]), "bias": np.zeros(1)}
    learned = FittedWeights(arrays, {"vocabulary": ["her2", "500mg"]})
    assert method_named("tfidf").score(learned, ["HER2+", "500mg"], SETTINGS).tolist() == [[1], [2]]


def test_saved_trees_learn_and_damage_or_a_newer_format_is_named(tmp_path):
    vectors = list(np.random.default_rng(0).normal(size=(COUNT, 10)).astype(np.float32) + LABELS[:, None])
    learned = through_disk(method_named("xgboost").fit(Training(vectors, SPLIT, SETTINGS, {})), tmp_path)
    assert auroc_on_test("xgboost", learned, vectors) > 0.9
    (tmp_path / "trees.json").write_text("{")
    with pytest.raises(InputError, match="damaged"):
        SavedModel(Location.parse(tmp_path)).learned()
    (tmp_path / "model.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        SavedModel(Location.parse(tmp_path)).learned()


@pytest.mark.parametrize(("keep", "expected"), [("first", [[1, 2], [0]]), ("last", [[2], [0, 1]])])
def test_the_chosen_end_of_a_long_example_is_kept(keep, expected):
    [found] = numbered(["A b\n\nc a"], ["a", "b"], "en", MethodSettings(keep=keep).kept(3))
    assert [sentence.tolist() for sentence in found] == expected


def test_the_authors_cleaning():
    notes = ["Seen [**2101-1-1**] by Dr. [**Name 3**]; FiO2 40%", "An open [ bracket"]
    assert join_notes(notes, clean=True) == "seen  by dr. ; fio %\n\nan open [ bracket"
    assert join_notes(notes, clean=False) == "\n\n".join(notes)
