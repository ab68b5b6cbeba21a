"""Short trainings without dropout, which workers can import."""

import numpy as np
import torch

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.tasks.outcome.methods.objective import OutcomeObjective
from longnote.tasks.outcome.methods.snippet_networks import SnippetHead, SnippetSequence
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.tasks.pretrain.loop import held_out_examples, pretrain_model
from longnote.tasks.pretrain.settings import PretrainingSettings
from longnote.tasks.pretrain.start import load_language_model
from longnote.training.settings import TrainingSettings
from tests.support.contrastive import fine_tuned

SEQUENCES = [np.random.default_rng(i).integers(8, 60, 6 + 5 * i % 23) for i in range(40)]


def pretrained(hooks, folder, dropout=False, **options):
    settings = PretrainingSettings(**{"steps": 2, "batch_size": 5, "learning_rate": 1e-3} | options)
    model = load_language_model(Checkpoint.resolve(folder), 0)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Dropout) and not dropout:
            layer.p = 0

    def batches(first):
        size = settings.batch_size
        return (SEQUENCES[step * size : (step + 1) * size] for step in range(first, settings.steps))

    curve = pretrain_model(model, batches, held_out_examples(model, SEQUENCES[-3:]), settings, hooks)
    # Adam's step hides a gradient's scale, so the last gradients are compared too.
    gradients = {name: weights.grad for name, weights in model.named_parameters() if weights.grad is not None}
    return {"weights": model.state_dict(), "gradients": gradients, "curve": [p["perplexity"] for p in curve]}


def sequence_model(hooks, piece_size):
    """Batches of 4 of 13 examples, so that the last leaves a worker with nothing."""
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=(1 + i % 4, 6)).astype(np.float32) for i in range(20)]
    split = LabelledSplit(np.arange(20.0) % 2, np.arange(13), np.arange(13, 20), np.arange(0), 0)
    torch.manual_seed(0)
    model = SnippetSequence(SnippetHead(6, 0), 6, 5, 0)
    settings = TrainingSettings(epochs=1, batch_size=4, learning_rate=1e-2)
    curve = OutcomeObjective(inputs, np.arange(20), split, settings, piece_size).fit(model, hooks)
    gradients = {name: weights.grad for name, weights in model.named_parameters() if weights.grad is not None}
    return {"weights": model.state_dict(), "gradients": gradients, "curve": curve}


def every_training(hooks, folder, piece_size):
    return [
        pretrained(hooks, folder, piece_size=piece_size),
        sequence_model(hooks, piece_size),
        fine_tuned(hooks, folder, piece_size=2 * piece_size),  # on two workers, with cached gradients
        fine_tuned(hooks, folder, piece_size=16),
    ]
