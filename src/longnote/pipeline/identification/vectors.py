"""Before the sweep: encode the cohort, and train the encoders that are learned."""

import logging
from dataclasses import dataclass, field
from typing import Any

from longnote.encoders.catalog import ENCODERS
from longnote.errors import InputError
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.hardware import Capacity, Workers, wait_for
from longnote.pipeline.identification.fitting import HierarchyFits, uses_stored_sentences
from longnote.pipeline.identification.sources import FromStore, FromTfidf, FromTraining, Source
from longnote.pipeline.identification.study import Study
from longnote.pipeline.plan import StoredCorpus
from longnote.pipeline.trainer import run_training
from longnote.pipeline.workspace import Workspace
from longnote.pooling import note_statistics
from longnote.store import Kind, fingerprint
from longnote.tasks.identification.settings import HIERARCHIES
from longnote.tasks.identification.trial import System

log = logging.getLogger(__name__)

_MOST_TRAINING_THREADS = 8


@dataclass
class VectorMaker:
    study: Study
    workspace: Workspace
    encodings: list[dict[str, Any]] = field(default_factory=list)  # the summary of each pass
    _stored: dict[tuple[Kind, str], StoredCorpus] = field(default_factory=dict)

    def check(self, systems: list[System]) -> None:
        """Refuse what the cluster cannot serve, before any earlier result is replaced."""
        if any(system.encoder in HIERARCHIES for system in systems):
            self._training_workers()
        if with_model := [system for system in systems if system.encoder in self.study.recipes]:
            self._prepare(with_model[0].encoder, "notes")

    def sources(self, systems: list[System]) -> dict[System, Source]:
        # HAN goes first: the pass that keeps its sentence vectors gives the sliding encoders' too.
        return {system: self._source(system) for system in sorted(systems, key=lambda s: s.encoder != "han")}

    def _training_workers(self) -> tuple[int, dict[str, float]]:
        """How many, and what each needs. One is enough unless the backbone is trained."""
        settings, capacity = self.study.settings, Capacity.of_cluster()
        on_gpus = Workers.choose(settings, capacity).device == "cuda"
        most = max(capacity.at_most("GPU" if on_gpus else "CPU"), 1)
        count = settings.train_workers or (
            max(capacity.now("GPU"), 1) if on_gpus and settings.train_backbone else 1
        )
        if count > most:
            raise InputError(
                f"--train-workers {count} can never be scheduled: the cluster has room for {most}. Lower it."
            )
        if on_gpus:
            return count, {"CPU": 1, "GPU": 1}
        threads = max(
            n for n in range(1, _MOST_TRAINING_THREADS + 1) if n == 1 or capacity.now("CPU", n) >= count
        )
        return count, {"CPU": threads}

    def _source(self, system: System) -> Source:
        if system.encoder == "tfidf":
            return FromTfidf(system.pooling)
        if system.encoder in HIERARCHIES:
            return self._train(system)
        statistics = note_statistics(ENCODERS[system.encoder].readout, system.pooling)
        return FromStore(self._encode(system.encoder, "notes"), statistics, system.pooling)

    def _prepare(self, encoder: str, kind: Kind) -> EncodingJob:
        study = self.study
        return EncodingJob.prepare(
            study.cohort.corpus, study.recipes[encoder], study.settings, self.workspace, kind
        )

    def _encode(self, encoder: str, kind: Kind) -> StoredCorpus:
        study = self.study
        key = kind, fingerprint(study.recipes[encoder].describe(study.precision))
        if key not in self._stored:
            self._stored[key], summary = self._prepare(encoder, kind).run(study.cohort.corpus)
            self.encodings.append({"encoder": encoder, "kind": kind, **summary})
        return self._stored[key]

    def _train(self, system: System) -> FromTraining:
        study, settings = self.study, self.study.settings
        files = {pairs.seed: study.vectors_file(system, pairs.seed) for pairs in study.pairs}
        if not (fits := [(study.pairs[seed], file) for seed, file in files.items() if not file.exists()]):
            return FromTraining(files)
        stored = (
            self._encode(system.encoder, "segments")
            if uses_stored_sentences(system.pooling, settings)
            else None
        )
        count, resources = self._training_workers()
        wait_for(resources, settings.wait_seconds, count)
        log.info(
            "Training %s with %s pooling, for %d of %d seeds.",
            system.encoder,
            system.pooling,
            len(fits),
            len(files),
        )
        work = HierarchyFits(
            system, study.recipes[system.encoder], settings, stored, fits, self.workspace.scratch
        )
        checkpoints = study.cache / "checkpoints" / files[0].name.removesuffix(".parquet")
        return FromTraining(files, run_training(work, count, resources, checkpoints))
