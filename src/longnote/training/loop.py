"""The epoch loop, with early stopping. Checkpoints and parallelism are the caller's, so it needs no Ray."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from longnote.training.settings import TrainingSettings
from longnote.training.steps import Stepper, rank_and_workers

State = dict[str, Any]


class Objective(Protocol):
    """What `train` optimises: the losses of an epoch's steps, and a held-out loss to stop on."""

    def losses(self, model: nn.Module, rng: np.random.Generator) -> Iterable[Tensor | Iterable[Tensor]]:
        """The loss of each step of an epoch, whole or in pieces. `rng` is the same on every worker."""

    def held_out_loss(self, model: nn.Module) -> float: ...


@dataclass(frozen=True)
class Hooks:
    """How the caller gives a training loop its checkpoints and parallelism. The defaults give neither."""

    resume_from: State | None = None
    after_epoch: Callable[[State], None] = lambda state: None
    parallelise: Callable[[nn.Module], nn.Module] = lambda model: model


def train(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    objective: Objective,
    settings: TrainingSettings,
    seed: int,
    hooks: Hooks,
    first_kept: int = 0,
) -> list[float]:
    """Train with early stopping, and return the held-out losses, from epoch 0.

    The model is left at its best epoch, in evaluation mode.
    No epoch before `first_kept` counts as the best.
    """
    parallel, step = hooks.parallelise(model), Stepper(model, optimiser)
    if (state := hooks.resume_from) is None:
        curve, best = [objective.held_out_loss(model.eval())], deepcopy(model.state_dict())
    else:
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        curve, best = list(state["curve"]), state["best"]

    def epochs_since_best() -> int:
        kept = curve[first_kept:]
        return len(kept) - 1 - int(np.argmin(kept)) if kept else 0

    while len(curve) <= settings.epochs and epochs_since_best() < settings.patience:
        # Seeded by the epoch, so a resumed run takes the steps that an undisturbed one would.
        rng = np.random.default_rng([seed, len(curve)])
        torch.manual_seed(rng.integers(2**31) + rank_and_workers()[0])
        for losses in objective.losses(parallel.train(), rng):
            step(losses)
        curve.append(objective.held_out_loss(model.eval()))
        if epochs_since_best() == 0:
            best = deepcopy(model.state_dict())
        hooks.after_epoch(
            {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "curve": curve, "best": best}
        )

    model.eval().load_state_dict(best)
    return curve
