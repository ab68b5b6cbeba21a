"""Choose a run's precision, refuse one that the hardware cannot serve, and calibrate int8."""

import logging
import operator
from collections.abc import Callable
from typing import Literal

from longnote.corpus.parts import Corpus
from longnote.encoders.calibration import Calibration
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings
from longnote.engine.encoding.plan import Plan
from longnote.engine.encoding.shards import BYTES_PER_TOKEN
from longnote.engine.hardware import Workers
from longnote.engine.settings import EncodingRunSettings
from longnote.errors import InputError
from longnote.io.store import Store
from longnote.io.workspace import Workspace

log = logging.getLogger(__name__)

_FLOPS_WORTH_BF16 = 1e14  # twenty minutes of a core. Less work is done exactly
_FLOPS_WORTH_FP16 = 1e15  # a minute or two of a GPU in fp32. Less is no reason to leave a store's precision
_FP16_SPEEDUP = 4  # over fp32 on a GPU, reckoned low


def likely_device(settings: EncodingRunSettings) -> Literal["cpu", "cuda"]:
    """Guess the device from this machine alone, as for a dry run, which does not ask the cluster."""
    import torch

    wanted = settings.wanted_device
    return "cuda" if wanted == "gpu" or (wanted == "auto" and torch.cuda.is_available()) else "cpu"


def known_precision(settings: EncodingSettings, store: Store | None, recipe: Recipe | None) -> str | None:
    """The precision asked for. `auto` is the store's earlier choice, if any, for this recipe or else for all."""
    if settings.precision != "auto":
        return settings.precision
    if store is None:
        return None
    return store.precision_of(recipe.describe("auto")) if recipe else store.automatic_precision


def choose_precision(
    settings: EncodingSettings, store: Store | None, device: str, recipe: Recipe | None = None
) -> str:
    """The precision that is known, or else fp16 on GPUs and fp32 on CPUs."""
    return known_precision(settings, store, recipe) or ("fp16" if device == "cuda" else "fp32")


def gpu_precision(
    precision: str,
    plan: Plan,
    corpus: Corpus,
    recipe: Recipe,
    settings: EncodingSettings,
    store: Store,
    may_change: bool,
    on_a_gpu: Callable[..., str] = operator.call,
) -> str:
    """The precision in which GPUs do the work that `plan` leaves in `precision`.

    fp32 gives way to fp16 if encoding everything again costs less, and fp16 to a precision that the model bears.
    """
    from longnote.encoders.half import TRIAL_NOTES, faithful_precision, refuse_fp16  # imports torch

    may_change = may_change and settings.precision == "auto"
    if may_change and precision == "fp32" and _repays_starting_again(plan, recipe, store):
        log.info("The store is in fp32, but GPUs will sooner encode all again in half precision.")
        precision = "fp16"
    if precision != "fp16" or store.vector_set("notes", recipe.describe("fp16")).parts():
        return precision
    faithful = on_a_gpu(faithful_precision, recipe, corpus.sample(TRIAL_NOTES), settings.least_cosine)
    if faithful != "fp16":
        if not may_change:
            raise refuse_fp16(recipe, faithful)
        log.info(f"{recipe.checkpoint.name} is not accurate in fp16, so it runs in {faithful}.")
    return faithful


def _repays_starting_again(plan: Plan, recipe: Recipe, store: Store) -> bool:
    if plan.bytes_left / BYTES_PER_TOKEN * recipe.checkpoint.flops_per_token < _FLOPS_WORTH_FP16:
        return False
    # All that the store holds counts, as other corpora may share it.
    stored = sum(map(len, store.vector_set("notes", recipe.describe("fp32")).keys()))
    return stored + plan.texts_left < _FP16_SPEEDUP * plan.texts_left


def fastest_precision(
    settings: EncodingSettings,
    store: Store,
    device: str,
    corpus: Corpus,
    recipe: Recipe,
    holds_on_every_node: Callable[..., bool] = operator.call,
) -> str:
    """As `choose_precision`, but a new store's large first run on CPUs takes bf16 if that suits every node."""
    is_open = settings.precision == "auto" and device == "cpu" and store.is_new
    if (
        is_open
        and corpus.text_bytes() / BYTES_PER_TOKEN * recipe.checkpoint.flops_per_token >= _FLOPS_WORTH_BF16
    ):
        from longnote.encoders.fidelity import SAMPLE_NOTES, suits_bf16  # imports torch

        if holds_on_every_node(suits_bf16, recipe, corpus.sample(SAMPLE_NOTES), settings.least_cosine):
            log.info(
                "These CPUs have bf16 instructions, so the store takes bf16. --precision fp32 overrides it."
            )
            return "bf16"
    return choose_precision(settings, store, device, recipe)


def study_precision(settings: EncodingRunSettings, workspace: Workspace, device: str) -> str:
    """`choose_precision` for the store that these settings name."""
    return choose_precision(settings, workspace.store(settings.store), device)


def check_precision(
    checkpoint: Checkpoint, precision: str, workers: Workers, settings: EncodingSettings
) -> None:
    """Refuse a precision that these workers or this model cannot run, and warn of a slow one."""
    from longnote.encoders.fidelity import check_int8, has_native_bf16  # imports torch

    if workers.device == "cuda":
        if precision == "int8":
            raise InputError("int8 runs on CPUs. Give --device cpu, or use fp16 or bf16 on GPUs.")
    elif precision == "fp16" and settings.precision == "auto":
        raise InputError(
            "This store holds fp16 vectors, made on GPUs, and CPUs cannot add to them. "
            "Run on GPUs, or give --precision fp32 to encode every note again."
        )
    elif precision == "fp16":
        raise InputError("--precision fp16 needs a GPU. On CPUs, use fp32, bf16 or int8.")
    elif precision == "int8":
        check_int8(checkpoint)
    elif precision == "bf16" and not has_native_bf16():
        log.warning("This machine's CPU has no bf16 instructions. Without them, bf16 is slower than fp32.")


def calibration_for(corpus: Corpus, plan: Plan, recipe: Recipe, least_cosine: float) -> Calibration | None:
    """int8's calibration, checked on a sample of the corpus. None if no text is left to encode."""
    if not plan.texts_left:
        return None

    from longnote.encoders.fidelity import SAMPLE_NOTES, calibrate  # imports torch

    calibration = calibrate(recipe, corpus.sample(SAMPLE_NOTES // 2), least_cosine)
    centred = calibration.describe()["centred_cosine"]
    after = f", and {centred:.4f} on average after centring" if centred is not None else ""
    log.info(f"int8 has a cosine to fp32 of {calibration.cosine:.4f} at least{after}.")
    return calibration
