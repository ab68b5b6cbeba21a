"""What is asked of a cluster before an encoding starts on it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ray

from longnote.corpus.parts import Corpus
from longnote.encoders.gpu import list_cards, workers_a_card_holds
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.engine.cluster import check_shared, check_visible, cluster_capacity, on_every_node, wait_for
from longnote.engine.encoding.placement import encoding_workers
from longnote.engine.encoding.plan import Plan
from longnote.engine.encoding.precision import (
    check_precision,
    choose_precision,
    fastest_precision,
    gpu_precision,
)
from longnote.engine.hardware import Workers
from longnote.engine.settings import EncodingRunSettings
from longnote.io.workspace import Workspace


def ready_workers(checkpoint: Checkpoint, precision: str, settings: EncodingRunSettings) -> Workers:
    """Wait for a first worker, refuse if it could not run the model, and size the pool by the cards found."""
    workers = encoding_workers(settings, cluster_capacity())
    check_precision(checkpoint, precision, workers, settings)
    wait_for(workers.resources, settings.wait_seconds)
    if (model := checkpoint.location) is not None:
        check_visible(model, f"the model folder {model}. Put it on shared storage")
    if workers.device == "cpu" or settings.workers_per_gpu:
        return workers
    cards = [card for of_node in on_every_node(list_cards, having="GPU").values() for card in of_node]
    return encoding_workers(
        settings, cluster_capacity(), workers_a_card_holds(cards, checkpoint, precision, settings.cache_mb)
    )


def prepare_cluster(
    corpus: Corpus,
    recipe: Recipe,
    settings: EncodingRunSettings,
    workspace: Workspace,
    plan_in: Callable[[str], Plan],
    try_bf16: bool,
) -> tuple[str, Workers]:
    """Choose the precision and the workers, and refuse storage that some node cannot see."""
    store = workspace.store(settings.store)
    workers = encoding_workers(settings, cluster_capacity())

    def holds_on_every_node(check: Callable[..., bool], *arguments: Any) -> bool:
        wait_for({"CPU": 1}, settings.wait_seconds)
        return all(on_every_node(check, *arguments).values())

    precision = choose_precision(settings, store, workers.device)
    if try_bf16:
        precision = fastest_precision(settings, store, workers.device, corpus, recipe, holds_on_every_node)
    if plan_in(precision).texts_left:
        workers = ready_workers(recipe.checkpoint, precision, settings)
        if workers.device == "cuda":
            usual = precision
            on_a_gpu = partial(_as_a_worker, workers)
            precision = gpu_precision(
                usual, plan_in(usual), corpus, recipe, settings, store, try_bf16, on_a_gpu
            )
            if precision != usual:  # a card holds another number of copies of the model
                workers = ready_workers(recipe.checkpoint, precision, settings)
    else:
        wait_for({"CPU": 1}, settings.wait_seconds)
    for folder in (workspace.scratch, store.folder):
        check_shared(folder)
    return precision, workers


def _as_a_worker(workers: Workers, function: Callable[..., str], *arguments: Any) -> str:
    """Run a function with one worker's resources. Its process then ends, which frees the card."""
    task = ray.remote(num_cpus=workers.cpus_each, num_gpus=workers.resources["GPU"], max_calls=1)(function)
    return ray.get(task.remote(*arguments))
