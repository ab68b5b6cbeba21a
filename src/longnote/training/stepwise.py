"""The loop of a training that takes a set number of steps. Batches and checkpoints are the caller's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from transformers import get_linear_schedule_with_warmup

from longnote.training.loop import Hooks
from longnote.training.steps import Stepper, rank_and_workers

B = TypeVar("B")

# The step and the figures that were measured there: at the start, at each checkpoint and at the end.
Curve = list[dict[str, float]]


@dataclass(frozen=True)
class Schedule:
    """The learning rate rises over `warmup_steps`, and falls linearly to 0 at the last step."""

    steps: int
    warmup_steps: int
    checkpoint_steps: int
    seed: int


def train_stepwise(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    batches: Callable[[int], Iterable[B]],
    losses: Callable[[nn.Module, B, np.random.Generator], Iterable[Tensor]],
    measure: Callable[[], dict[str, float]],
    hooks: Hooks,
) -> Curve:
    """Train the model from its last checkpoint, if it has one.

    `batches` gives the global batch of a step, counted from 0, and of each later one. `losses` gives this
    worker's pieces of a batch's loss.
    """
    parallel = hooks.parallelise(model)
    rates = get_linear_schedule_with_warmup(optimiser, schedule.warmup_steps, schedule.steps)
    take_step = Stepper(model, optimiser)
    parts = {"model": model, "optimiser": optimiser, "schedule": rates, "scaler": take_step.scaler}
    if (state := hooks.resume_from) is not None:
        for name, part in parts.items():
            part.load_state_dict(state[name])
    curve: Curve = list(state["curve"]) if state else [{"step": 0, **measure()}]
    done = int(curve[-1]["step"])
    for step, batch in enumerate(batches(done), done + 1):
        # Seeded by the step, so neither a restart nor the number of workers changes what is drawn.
        rng = np.random.default_rng([schedule.seed, step])
        torch.manual_seed(rng.integers(2**31) + rank_and_workers()[0])
        take_step(losses(parallel, batch, rng))
        rates.step()
        if step % schedule.checkpoint_steps == 0 or step == schedule.steps:
            curve.append({"step": step, **measure()})
            hooks.after_epoch({name: part.state_dict() for name, part in parts.items()} | {"curve": curve})
    return curve
