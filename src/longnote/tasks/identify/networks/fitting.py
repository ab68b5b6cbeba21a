"""Train HAN or HTN for one seed, and give the vectors of the patients that it did not see."""

import numpy as np
import torch

from longnote.schema import Floats
from longnote.tasks.identify.networks.hierarchy import Hierarchy
from longnote.tasks.identify.networks.objective import Matching, encode_examples
from longnote.tasks.identify.pairs import Pairs
from longnote.tasks.identify.settings import HierarchySettings
from longnote.training.loop import Hooks, train

_STOPPING_SHARE = 0.15


def fit_hierarchy(
    model: Hierarchy, pairs: Pairs, settings: HierarchySettings, hooks: Hooks
) -> tuple[Floats, list[float]]:
    """Train the network, and return the examples' vectors and the held-out loss by epoch.

    The vectors are (examples, 2, width), for histories and targets, and NaN where it trained.
    """
    # Early stopping gets patients of its own, so the validation split stays fit to choose classifiers.
    charts = [pairs.cohort.chart(patient) for patient in pairs.splits["train_encoder"]]
    stopping = max(2, round(len(charts) * _STOPPING_SHARE))
    objective = Matching(charts[stopping:], charts[:stopping], settings.batch_size)
    optimiser = torch.optim.AdamW(
        model.parameter_groups(settings.backbone_learning_rate), settings.learning_rate
    )
    curve = train(model, optimiser, objective, settings, pairs.seed, hooks)

    unseen = pairs.examples(*(split for split in pairs.splits if split != "train_encoder"))
    examples = [(pairs.history(example), pairs.target[[example]]) for example in unseen]
    encoded = encode_examples(model, examples, settings.batch_size).cpu().numpy()
    vectors = np.full((len(pairs.target), *encoded.shape[1:]), np.nan, np.float32)
    vectors[unseen] = encoded
    return vectors, curve
