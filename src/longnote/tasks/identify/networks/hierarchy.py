"""HAN and HTN: sentences to notes, and notes to a chart."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from longnote.schema import Indices
from longnote.tasks.identify.networks.sentences import LiveSentences
from longnote.tasks.identify.settings import HierarchySettings
from longnote.training.layers import RecurrentLevel, TransformerLevel, dense_tanh
from longnote.training.sequences import StoredSegments


class Hierarchy(nn.Module):
    """A hierarchical chart encoder: an attention network of BiLSTMs (HAN), or a transformer (HTN)."""

    def __init__(
        self,
        name: str,
        pooling: str,
        sentences: StoredSegments | LiveSentences,
        backbone_width: int,
        settings: HierarchySettings,
    ) -> None:
        super().__init__()
        self.sentences, self.chart_notes = sentences, settings.chart_notes
        self.note_level: RecurrentLevel | TransformerLevel
        self.chart_level: RecurrentLevel | TransformerLevel
        if name == "han":
            self.adapt: nn.Module = nn.Identity()
            self.note_level = RecurrentLevel(sentences.width, settings.han_width, pooling, settings.dropout)
            self.chart_level = RecurrentLevel(
                self.note_level.width, settings.han_width, pooling, settings.dropout
            )
        else:
            self.adapt = dense_tanh(sentences.width, backbone_width)
            self.note_level = TransformerLevel(backbone_width, settings.htn_layers, pooling, settings.dropout)
            self.chart_level = TransformerLevel(
                backbone_width, settings.htn_layers, pooling, settings.dropout
            )

    def forward(self, charts: Sequence[Indices]) -> Tensor:
        """A vector for each chart, given as its notes' numbers in time order. One note is a chart too."""
        charts = [chart[-self.chart_notes :] for chart in charts]
        notes, places = np.unique(np.concatenate(charts), return_inverse=True)
        sentences = self.sentences(notes)
        adapted = self.adapt(torch.cat(sentences)).split([len(note) for note in sentences])
        note_vectors = self.note_level(list(adapted))[torch.from_numpy(places)]
        return self.chart_level(list(note_vectors.split([len(chart) for chart in charts])))

    def parameter_groups(self, backbone_learning_rate: float) -> list[dict[str, object]]:
        """The optimiser's parameter groups, in which the language model has a learning rate of its own."""
        named = list(self.named_parameters())
        backbone = [weights for name, weights in named if name.startswith("sentences.backbone.")]
        own = [weights for name, weights in named if not name.startswith("sentences.backbone.")]
        return [{"params": own}, {"params": backbone, "lr": backbone_learning_rate}]
