"""What a language model is asked to predict: permutation modelling for XLNet, masking for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longnote.encoders.inputs.batching import Batch, Segment, Template
from longnote.schema import Indices

_LONGEST_SPAN, _CONTEXT_PER_TARGET = 5, 6
_MASKED_SHARE = 0.15


@dataclass(frozen=True)
class MaskedText:
    """A token sequence with the targets to predict. Positions count its text, not its special tokens."""

    shown: Segment
    targets: Indices  # in the order in which they are predicted
    answers: Indices


class LanguageModel(nn.Module):
    """A model with its pretraining objective.

    `forward` gives logits for the targets alone: example by example, and in each example's order.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model, self.template = model, Template.of(tokenizer)
        self.mask_id = tokenizer.mask_token_id
        self.vocabulary = min(len(tokenizer), model.get_input_embeddings().num_embeddings)

    def mask(self, tokens: Indices, rng: np.random.Generator, is_held_out: bool = False) -> MaskedText:
        """Choose at random which tokens of a sequence are to be predicted."""
        raise NotImplementedError

    def _inputs(self, batch: Batch) -> dict[str, Tensor]:
        arrays = {
            "input_ids": batch.ids,
            "attention_mask": batch.mask.astype(np.int64),
            "token_type_ids": batch.types,
        }
        return {name: self._tensor(array) for name, array in arrays.items() if array is not None}

    def _places(self, examples: Sequence[MaskedText]) -> tuple[Tensor, Tensor, Tensor]:
        """Each target's row of the batch, its position in that row, and its turn in the permutation."""
        counts = [len(example.targets) for example in examples]
        return (
            self._tensor(np.repeat(np.arange(len(examples)), counts)),
            self._tensor(
                np.concatenate([example.targets for example in examples]) + len(self.template.before)
            ),
            self._tensor(np.concatenate([np.arange(count) for count in counts])),
        )

    def _tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(array).to(self.model.device)


class PermutationModel(LanguageModel):
    """XLNet's permutation language modelling.

    Targets are spans. Each sees every token that is not a target, and the targets before it in turn.
    """

    def mask(self, tokens: Indices, rng: np.random.Generator, is_held_out: bool = False) -> MaskedText:
        wanted = max(1, round(len(tokens) / _CONTEXT_PER_TARGET))
        targets: list[int] = []
        start = 0
        while start < len(tokens) and len(targets) < wanted:
            span = min(int(rng.integers(1, _LONGEST_SPAN + 1)), wanted - len(targets), len(tokens) - start)
            context = min(span * _CONTEXT_PER_TARGET, len(tokens) - start)
            first = start + int(rng.integers(context - span + 1))
            targets += range(first, first + span)
            start += context
        order = rng.permutation(targets)
        return MaskedText(tuple(tokens.tolist()), order, tokens[order])

    def forward(self, examples: Sequence[MaskedText]) -> Tensor:
        inputs = self._inputs(self.template.batch([example.shown for example in examples]))
        rows, positions, turns = self._places(examples)
        turn = torch.full_like(inputs["input_ids"], -1).index_put((rows, positions), turns)
        # [row, i, j] is true where i may not read j. The library lets the content stream read itself.
        hidden = (turn[:, None, :] >= 0) & (turn[:, None, :] >= turn[:, :, None])
        most = max(len(example.targets) for example in examples)
        queries = torch.zeros(len(examples), most, turn.shape[1], device=turn.device)
        queries[rows, turns, positions] = 1
        states = self.model.transformer(
            **inputs, perm_mask=hidden.float(), target_mapping=queries, use_mems=False
        )[0]
        return self.model.lm_loss(states[rows, turns])


class MaskedModel(LanguageModel):
    """BERT's masked language modelling: of the targets, 80% are masked, 10% replaced and 10% left."""

    def mask(self, tokens: Indices, rng: np.random.Generator, is_held_out: bool = False) -> MaskedText:
        targets = rng.choice(len(tokens), max(1, round(len(tokens) * _MASKED_SHARE)), replace=False)
        # Held-out targets are all masked, or perplexity would count answers that were shown.
        fate = rng.random(len(targets)) * (not is_held_out)
        replaced = rng.integers(self.vocabulary, size=len(targets))
        shown = tokens.copy()
        shown[targets] = np.select([fate < 0.8, fate < 0.9], [self.mask_id, replaced], tokens[targets])
        return MaskedText(tuple(shown.tolist()), targets, tokens[targets])

    def forward(self, examples: Sequence[MaskedText]) -> Tensor:
        inputs = self._inputs(self.template.batch([example.shown for example in examples]))
        rows, positions, _ = self._places(examples)
        # Each family builds its head differently, but all end in this layer, which is the costly one.
        with self.model.get_output_embeddings().register_forward_pre_hook(
            lambda _, states: states[0][rows, positions]
        ):
            return self.model(**inputs).logits
