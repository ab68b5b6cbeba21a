"""Time bf16 and int8 on the CPUs at hand before a large run: to choose for a new store, and to advise an old one."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from longnote.corpus.parts import Corpus
from longnote.encoders.fidelity import SAMPLE_NOTES, gain_over_fp32
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.plan import Plan
from longnote.engine.encoding.precision import choose_precision
from longnote.engine.encoding.shards import BYTES_PER_TOKEN
from longnote.engine.settings import EncodingRunSettings
from longnote.errors import InputError, redacted
from longnote.io.store import Store

log = logging.getLogger(__name__)

_FLOPS_WORTH_A_TRIAL = 1e14  # twenty minutes of a core. A trial takes half a minute
_LEAST_GAIN, _MOST_LIKELY_GAIN = 1.3, 4
# Calls a function with these arguments on each node, and gives the answers.
OnNodes = Callable[..., Iterable[float]]


def in_this_process(trial: Callable[..., float], *arguments: Any) -> Iterable[float]:
    return [trial(*arguments)]


def fastest_precision(
    settings: EncodingRunSettings,
    store: Store,
    device: str,
    corpus: Corpus,
    recipe: Recipe,
    on_nodes: OnNodes,
) -> str:
    """As `choose_precision`, but a new store's large first run on CPUs takes bf16 if every node gains by it."""
    is_open = settings.precision == "auto" and device == "cpu" and store.is_new
    if is_open and _is_large(corpus.text_bytes(), recipe):
        trial = "bf16", recipe, corpus.sample(SAMPLE_NOTES), settings.least_cosine
        if min(on_nodes(_gain, *trial)) >= _LEAST_GAIN:
            log.info(
                "These CPUs measure faster in bf16, so the store takes that. --precision fp32 overrides it."
            )
            return "bf16"
    return choose_precision(settings, store, device)


def suggest_precision(
    settings: EncodingRunSettings, store: Store, plan: Plan, corpus: Corpus, recipe: Recipe, on_nodes: OnNodes
) -> None:
    """Say what a lower precision would save, if `auto` fixed the store at fp32 when there was less to encode."""
    if (settings.precision, store.automatic_precision) != ("auto", "fp32") or not _is_large(
        plan.bytes_left, recipe
    ):
        return
    # A change of precision encodes the stored notes again, so a night's few notes could never repay it.
    if (work := corpus.text_bytes() / plan.bytes_left) >= _MOST_LIKELY_GAIN:
        return
    sample = corpus.sample(SAMPLE_NOTES)
    for precision in ("bf16", "int8"):
        gain = min(on_nodes(_gain, precision, recipe, sample, settings.least_cosine))
        if gain >= _LEAST_GAIN and gain > work:
            log.warning(
                f"This store was fixed at fp32 by an earlier run. --precision {precision} measures {gain:.1f} times "
                f"as fast here, and would save about {1 - work / gain:.0%} of this run's encoding, although the "
                f"{plan.notes_reused:,} stored notes would be encoded again. Later runs would need the flag too."
            )


def _is_large(text_bytes: int, recipe: Recipe) -> bool:
    return text_bytes / BYTES_PER_TOKEN * recipe.checkpoint.flops_per_token >= _FLOPS_WORTH_A_TRIAL


def _gain(precision: str, recipe: Recipe, notes: list[str], least_cosine: float) -> float:
    try:
        with redacted():
            return gain_over_fp32(precision, recipe, notes, least_cosine)
    except InputError:  # int8 is not to be had, or else the run itself will say what is wrong
        return 0
