"""Encode segments with a static model, which needs no batches and no padding."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from longnote.encoders.inference.forward import SegmentEncoder
from longnote.encoders.inputs.batching import Segment, Template
from longnote.encoders.models.head import after_pooling
from longnote.encoders.models.native import NativeRecipe


class StaticEncoder(SegmentEncoder):
    """Takes the mean of each segment's rows of a table. That of a segment without tokens is zero."""

    def __init__(self, table: Tensor, recipe: NativeRecipe) -> None:
        self.table = table
        self.finish = after_pooling(recipe, table.device)
        self.template = Template(before=(), after=(), types_after=None, cls_offset=0, pad_id=0)
        self.shape = (1, recipe.width)
        self.device = table.device
        self.token_budget = 2**20  # only a dry run cuts batches, to time them
        self.fallback = ""

    @torch.inference_mode()
    def launch(self, segments: Sequence[Segment]) -> Tensor:
        lengths = self.template.lengths(segments)
        ids = torch.from_numpy(np.fromiter(chain.from_iterable(segments), np.int64, lengths.sum()))
        starts = torch.from_numpy(lengths.cumsum() - lengths)
        # torch has its fast kernel only for sums.
        sums = functional.embedding_bag(ids, self.table, starts, mode="sum")
        return self.finish(sums / torch.from_numpy(lengths).clamp(min=1)[:, None])
