"""The epoch loop, with early stopping. Checkpoints and parallelism are the caller's, so it needs no Ray."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, distributed, nn

from longnote.models.settings import TrainingSettings

State = dict[str, Any]

_LARGEST_GRADIENT = 1.0


class Objective(Protocol):
    def losses(self, model: nn.Module, rng: np.random.Generator) -> Iterable[Tensor]:
        """The loss of each step of an epoch. `rng` is the same on every worker."""

    def held_out_loss(self, model: nn.Module) -> float: ...


@dataclass(frozen=True)
class Hooks:
    resume_from: State | None = None
    after_epoch: Callable[[State], None] = lambda state: None
    parallelise: Callable[[nn.Module], nn.Module] = lambda model: model


def rank_and_workers() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def train(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    objective: Objective,
    settings: TrainingSettings,
    seed: int,
    hooks: Hooks,
) -> list[float]:
    """Leave the model at its best epoch, in evaluation mode. Returns the held-out losses, from epoch 0."""
    parallel = hooks.parallelise(model)
    if (state := hooks.resume_from) is None:
        curve, best = [objective.held_out_loss(model.eval())], deepcopy(model.state_dict())
    else:
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        curve, best = list(state["curve"]), state["best"]

    while len(curve) <= settings.epochs and len(curve) - np.argmin(curve) <= settings.patience:
        # Seeded by the epoch, so a resumed run takes the steps that an undisturbed one would.
        rng = np.random.default_rng([seed, len(curve)])
        torch.manual_seed(rng.integers(2**31) + rank_and_workers()[0])
        for loss in objective.losses(parallel.train(), rng):
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), _LARGEST_GRADIENT, error_if_nonfinite=True)
            optimiser.step()
        curve.append(objective.held_out_loss(model.eval()))
        if curve[-1] < min(curve[:-1]):
            best = deepcopy(model.state_dict())
        hooks.after_epoch(
            {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "curve": curve, "best": best}
        )

    model.eval().load_state_dict(best)
    return curve
