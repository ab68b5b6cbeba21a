"""Encode texts in the calling process, with the same `NoteEncoder` that the encoding job's workers run."""

import logging
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import get_args

import numpy as np
import torch

from longnote.encoders.catalog import Device
from longnote.encoders.fidelity import calibrate
from longnote.encoders.gpu import list_cards, why_no_gpu
from longnote.encoders.half import TRIAL_NOTES, faithful_precision, refuse_fp16
from longnote.encoders.models.quiet import quiet_transformers
from longnote.encoders.notes import EncodedNotes, NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings
from longnote.errors import InputError, redacted
from longnote.io.characters import without_surrogates
from longnote.progress import progress

log = logging.getLogger(__name__)

# Bound the memory that a chunk's tokens and vectors take.
_CHARACTERS_AT_ONCE, _NOTES_AT_ONCE = {"cpu": 100_000, "cuda": 2_000_000}, 4096


def local_device(device: str, precision: str) -> str:
    """torch's name for the device that `device` means on this machine."""
    if device not in get_args(Device):
        raise InputError(f"The device must be one of {', '.join(get_args(Device))}.")
    if device == "gpu" and (precision == "int8" or not torch.cuda.is_available()):
        raise InputError(
            "int8 runs on CPUs." if precision == "int8" else why_no_gpu(list_cards(), torch.version.cuda)
        )
    return "cuda" if device != "cpu" and precision != "int8" and torch.cuda.is_available() else "cpu"


class LocalEncoder:
    """A model on this machine. It loads when the first texts arrive."""

    def __init__(self, recipe: Recipe, settings: EncodingSettings, device: str) -> None:
        if recipe.checkpoint.is_static:
            settings = settings.for_static_model()
            device = "cpu"
        self.recipe, self.settings = recipe, settings
        self.device = local_device(device, settings.precision)
        automatic = "fp16" if self.device == "cuda" else "fp32"
        self.precision = automatic if settings.precision == "auto" else settings.precision
        if (self.device, self.precision) == ("cpu", "fp16"):
            raise InputError("The precision fp16 needs a GPU. On CPUs, use fp32, bf16 or int8.")

    def __call__(self, texts: Sequence[str]) -> Iterator[EncodedNotes]:
        """Encode the texts in order, a chunk at a time."""
        ends = np.cumsum([len(text) for text in texts])
        start = 0
        if self.precision == "fp16" and texts and "_encoder" not in vars(self):
            self._try_fp16(texts)
        with progress("Encoding", len(texts), delay=1) as advance:
            while start < len(texts):
                fitting = np.searchsorted(ends, ends[start] + _CHARACTERS_AT_ONCE[self.device])
                stop = min(int(fitting), start + _NOTES_AT_ONCE)
                with redacted(), quiet_transformers():
                    encoded = self._encoder([without_surrogates(text) for text in texts[start:stop]])
                yield encoded
                advance(stop - start, f"{stop:,} of {len(texts):,} notes")
                start = stop

    def _try_fp16(self, texts: Sequence[str]) -> None:
        sample = random.Random(0).sample(texts, min(len(texts), TRIAL_NOTES))
        sample = [without_surrogates(text) for text in sample]
        faithful = faithful_precision(self.recipe, sample, self.settings.least_cosine, self.device)
        if faithful != "fp16" and self.settings.precision != "auto":
            raise refuse_fp16(self.recipe, faithful)
        self.precision = faithful

    @cached_property
    def _encoder(self) -> NoteEncoder:
        is_int8 = self.precision == "int8"
        encoder = NoteEncoder(
            self.recipe,
            self.device,
            self.precision,
            self.settings.token_budget,
            calibration=calibrate(self.recipe, [], self.settings.least_cosine) if is_int8 else None,
            cache_bytes=self.settings.cache_mb * 10**6,
        )
        if encoder.encoder.fallback:
            log.warning(encoder.encoder.fallback)
        return encoder
