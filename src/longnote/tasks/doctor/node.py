"""The checks that `doctor` runs on one node. They use generated text, and need no Ray."""

import random
import shutil
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from rich.filesize import decimal

from longnote.encoders.fidelity import calibrate, cosines
from longnote.encoders.gpu import explaining_gpu_memory, list_cards, prepare_gpu
from longnote.encoders.half import TRIAL_NOTES, faithful_precision
from longnote.encoders.inference.tensors import using_threads
from longnote.encoders.models.quiet import quiet_transformers
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.errors import InputError, RedactedError, reason_of, redacted
from longnote.io.storage import Location
from longnote.tasks.doctor.settings import DoctorSettings

_SECONDS_OF_TIMING = 3
_WORDS = "the patient was seen today with mild chest pain and no fever so we continue fluids and review in two days"


@dataclass(frozen=True)
class Finding:
    """The result of one check. A warning or a fault names its fix."""

    check: str
    state: Literal["ok", "warning", "fault"]
    detail: str


@dataclass(frozen=True)
class Examination:
    """What a run would ask of a node."""

    probes: dict[str, Location]  # a file that the driver wrote, by the folder that it stands for
    recipe: Recipe | None  # None if the driver could not use the model
    device: str
    precision: str
    threads: int
    settings: DoctorSettings
    per_gpu: int = 1  # the workers that share a card's memory

    def of_node(self, has_gpu: bool) -> list[Finding]:
        """Run the checks here. A node without a GPU encodes nothing in a run on GPUs."""
        card = _card(has_gpu, self.per_gpu if self.device == "cuda" else 0)
        findings = [card, *(_storage(name, probe) for name, probe in self.probes.items())]
        if self.recipe is not None and (self.device == "cpu" or (has_gpu and card.state == "ok")):
            try:
                with redacted(), quiet_transformers(), explaining_gpu_memory(), using_threads(self.threads):
                    findings += self._encoding(self.recipe)
            except (InputError, RedactedError, OSError, MemoryError) as error:
                findings.append(
                    Finding("model", "fault", str(error).partition("\n")[0] or "It does not fit in memory.")
                )
        return findings

    def _encoding(self, recipe: Recipe) -> list[Finding]:
        settings, rng = self.settings, random.Random(0)
        precision = self.precision
        if (precision, settings.precision) == (
            "fp16",
            "auto",
        ):  # a run leaves fp16 if the model cannot bear it
            precision = faithful_precision(
                recipe, _notes(TRIAL_NOTES, rng), settings.least_cosine, self.device
            )
        calibration = (
            calibrate(recipe, _notes(8, rng), settings.least_cosine) if precision == "int8" else None
        )
        encoder = NoteEncoder(
            recipe,
            self.device,
            precision,
            settings.token_budget,
            calibration=calibration,
            cache_bytes=settings.cache_mb * 10**6,
        )
        fallback, sample = encoder.encoder.fallback, _notes(2, rng)
        found = [
            Finding("model", "warning" if fallback else "ok", fallback or f"{recipe.checkpoint.name} loads.")
        ]

        if self.device == "cuda":  # a CPU has no cap, and could take an hour over a long window
            found.append(_full_window(encoder))

        reference = NoteEncoder(recipe, can_use_fast_path=False)
        cosine = cosines(encoder(sample).pooled(), reference(sample).pooled())[0]
        agreement = f"In {precision}, the least cosine to plain fp32 on a CPU is {cosine:.5f}."
        if cosine >= settings.least_cosine:
            found.append(Finding("agreement", "ok", agreement))
        else:
            fix = f" That is under --least-cosine {settings.least_cosine}. Give another --precision, such as fp32."
            found.append(Finding("agreement", "fault", agreement + fix))

        tokens, seconds = 0, 0.0
        while seconds < _SECONDS_OF_TIMING:
            texts, started = _notes(512 if self.device == "cuda" else 4, rng), time.perf_counter()
            (encoded := encoder(texts)).pooled()
            tokens, seconds = tokens + encoded.tokens_encoded, seconds + time.perf_counter() - started
        return [*found, Finding("speed", "ok", f"{tokens / seconds:,.0f} tokens a second in one worker.")]


def _full_window(encoder: NoteEncoder) -> Finding:
    segmenter = encoder.segmenter
    token = segmenter.tokenize(["patient"])[0][0]
    try:
        encoder.encoder([(*segmenter.prompt_ids, *[token] * segmenter.room)])
    except InputError as error:
        return Finding("window", "fault", str(error))
    return Finding("window", "ok", f"{segmenter.recipe.window:,} tokens fit in a worker's share of the GPU.")


def _card(has_gpu: bool, workers: int) -> Finding:
    cards = list_cards()
    if not has_gpu:
        if cards or Path("/proc/driver/nvidia/version").exists():
            fix = "In a container, set NVIDIA_VISIBLE_DEVICES=all; otherwise check CUDA_VISIBLE_DEVICES and --num-gpus."
            return Finding(
                "card", "warning", f"This machine has an NVIDIA driver, but Ray counts no GPU on it. {fix}"
            )
        return Finding("card", "ok", "None.")
    try:
        if workers:
            prepare_gpu(workers)
    except InputError as error:
        return Finding("card", "fault", str(error))
    names = dict.fromkeys(
        f"{card.name}, {card.memory / 2**30:.0f} GiB, driver {card.driver}" for card in cards
    )
    return Finding(
        "card", "ok", f"{'; '.join(names) or 'One that nvidia-smi does not list'}; CUDA {torch.version.cuda}."
    )


def _storage(name: str, probe: Location) -> Finding:
    try:
        if not probe.exists():
            return Finding(
                "storage", "fault", f"This node cannot see {name}. Put it on storage that all nodes share."
            )
        (probe.parent / uuid.uuid4().hex).write_bytes(b"")
    except OSError as error:
        return Finding(
            "storage", "fault", f"This node cannot use {name}: {reason_of(error)}. Give it access."
        )
    free = f", with {decimal(shutil.disk_usage(probe.path).free)} free" if probe.is_local else ""
    return Finding("storage", "ok", f"{name} can be read and written{free}.")


def _notes(count: int, rng: random.Random) -> list[str]:
    """Notes of about 250 words, in which no sentence repeats."""
    words = _WORDS.split()
    return [
        " ".join(" ".join(rng.choices(words, k=rng.randint(8, 32))).capitalize() + "." for _ in range(12))
        for _ in range(count)
    ]
