from copy import deepcopy
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import torch

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.tasks.pretrain.loop import unigram_perplexity
from longnote.tasks.pretrain.objectives import MaskedText
from longnote.tasks.pretrain.settings import ScratchSettings
from longnote.tasks.pretrain.start import load_language_model, new_model
from longnote.training.loop import Hooks
from tests.support.training import SEQUENCES, every_training, pretrained
from tests.support.workers import on_two_workers

TOKENS = np.arange(10, 34)


@pytest.fixture(scope="module")
def language_model(tiny_model):
    return lambda family: load_language_model(Checkpoint.resolve(tiny_model(family)), 0).eval()


def test_a_target_sees_earlier_targets_and_neither_itself_nor_later_ones(language_model):
    model, order = language_model("xlnet"), np.array([7, 3, 20, 4, 8])
    example = MaskedText(tuple(TOKENS), order, TOKENS[order])

    def changed_by(position):
        shown = list(example.shown)
        shown[position] += 30
        return (model([replace(example, shown=tuple(shown))]) != model([example])).any(dim=1).tolist()

    for turn, position in enumerate(order):
        assert changed_by(position) == [later > turn for later in range(len(order))]
    assert changed_by(0) == changed_by(23) == [True] * len(order)


@pytest.mark.parametrize("family", ["xlnet", "bert", "camembert", "modernbert"])
def test_padding_changes_no_logit_and_only_targets_have_any(language_model, family):
    model, rng = language_model(family), np.random.default_rng(0)
    examples = [model.mask(tokens, rng) for tokens in SEQUENCES[:5]]
    together = model(examples)
    assert together.shape == (sum(len(example.targets) for example in examples), model.vocabulary)
    torch.testing.assert_close(
        together, torch.cat([model([example]) for example in examples]), atol=1e-4, rtol=0
    )


def test_masked_logits_are_the_librarys_at_the_masks(language_model):
    model = language_model("bert")
    example = model.mask(TOKENS, np.random.default_rng(0), is_held_out=True)
    ids = torch.tensor([[2, *example.shown, 3]])
    expected = model.model(ids).logits[ids == model.mask_id]
    torch.testing.assert_close(model([example])[np.argsort(example.targets)], expected)
    assert example.answers.tolist() == TOKENS[example.targets].tolist()


def test_permutation_logits_are_the_librarys_for_a_single_target(language_model):
    model = language_model("xlnet")
    ids, hidden, query = torch.tensor([[*TOKENS, 4, 3]]), torch.zeros(1, 26, 26), torch.zeros(1, 1, 26)
    hidden[:, :, 5] = query[:, :, 5] = 1
    types = torch.tensor([[0] * 25 + [2]])
    expected = model.model(ids, token_type_ids=types, perm_mask=hidden, target_mapping=query).logits[0]
    torch.testing.assert_close(model([MaskedText(tuple(TOKENS), np.array([5]), TOKENS[[5]])]), expected)


def test_a_full_sequence_has_85_targets_in_short_spans_spread_over_it(language_model):
    model, rng = language_model("xlnet"), np.random.default_rng(0)
    drawn = [model.mask(np.zeros(510, int), rng).targets for _ in range(200)]
    assert {len(set(targets)) for targets in drawn} == {85}
    spans = [len(list(run)) for t in drawn for _, run in groupby(np.sort(t) - np.arange(85))]
    assert np.mean(spans) == pytest.approx(3, abs=0.2)
    assert np.bincount(np.concatenate(drawn) // 102) / 200 == pytest.approx([17] * 5, abs=1.5)
    assert not any(np.array_equal(targets, np.sort(targets)) for targets in drawn)
    assert [len(model.mask(np.zeros(length, int), rng).targets) for length in (1, 2, 12)] == [1, 1, 2]


def test_masking_follows_berts_shares(language_model):
    model = language_model("bert")
    example = model.mask(np.full(20_000, 9), np.random.default_rng(0))
    shown = np.array(example.shown)
    assert len(example.targets) == 3000
    assert (np.delete(shown, example.targets) == 9).all()
    shares = [(shown[example.targets] == token).mean() for token in (model.mask_id, 9)]
    assert shares == pytest.approx([0.8, 0.1], abs=0.02)


def test_unigram_perplexity_by_hand():
    example = MaskedText((), np.arange(2), np.array([0, 2]))
    assert unigram_perplexity(np.array([3, 2, 0]), [example]) == pytest.approx((8 / 4 * 8 / 1) ** 0.5)


@pytest.mark.cluster
@pytest.mark.slow
def test_two_workers_in_pieces_take_the_steps_of_one_with_the_whole_batch(tiny_model, tmp_path):
    """For pretraining, an outcome network and contrastive fine-tuning."""
    alone = every_training(Hooks(), tiny_model("xlnet"), 8)
    for one, two in zip(alone, on_two_workers(every_training, tmp_path, tiny_model("xlnet"), 1), strict=True):
        torch.testing.assert_close(two["gradients"], one["gradients"], atol=1e-5, rtol=1e-3)
        # On average: Adam turns the rounding of a gradient that is nearly 0 into a whole step.
        gaps = torch.cat(
            [(two["weights"][name] - weights).flatten() for name, weights in one["weights"].items()]
        )
        assert gaps.abs().mean() < 1e-5
        assert two["curve"] == pytest.approx(one["curve"], rel=1e-4)


@pytest.mark.parametrize("family", ["xlnet", "bert"])
def test_resumed_pretraining_equals_an_undisturbed_run(tiny_model, family):
    states, options = [], {"steps": 6, "checkpoint_steps": 2, "warmup_steps": 3, "dropout": True}
    whole = pretrained(
        Hooks(after_epoch=lambda state: states.append(deepcopy(state))), tiny_model(family), **options
    )
    resumed = pretrained(Hooks(resume_from=states[0]), tiny_model(family), **options)
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    assert [state["optimiser"]["param_groups"][0]["lr"] for state in states] == pytest.approx(
        [2e-3 / 3, 2e-3 / 3, 0]
    )


@pytest.mark.parametrize(("family", "cls_place"), [("xlnet", -1), ("bert", 0)])
def test_a_model_from_scratch_has_the_stated_size_and_the_corpuss_words(family, cls_place):
    settings = ScratchSettings(from_scratch=family, layers=1, width=8, heads=2, vocabulary=100)
    texts = [f"Tracheostomy{sign} was planned" for sign in ("", ".", ",", ";", ":")] * 20
    model, tokenizer = new_model(settings, texts, 32, 0)
    assert (model.config.num_hidden_layers, model.config.hidden_size) == (1, 8)
    assert len(tokenizer.tokenize("tracheostomy")) <= 2
    assert tokenizer("was")["input_ids"][cls_place] == tokenizer.cls_token_id
    assert tokenizer("中", add_special_tokens=False)["input_ids"][-1] == tokenizer.unk_token_id
