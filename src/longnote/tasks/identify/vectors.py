"""Before the sweep: encode the cohort, and train the encoders that are learned."""

import logging
from dataclasses import dataclass, field
from typing import Any

from longnote.encoders.catalog import ENCODERS
from longnote.encoders.pooling import note_statistics
from longnote.engine.cluster import check_shared, wait_for
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.encoding.plan import StoredCorpus
from longnote.engine.on_demand import Runtime
from longnote.engine.trainer import WorkerGroup, run_training
from longnote.errors import InputError, RedactedError
from longnote.io.storage import Location
from longnote.io.store import Kind, fingerprint
from longnote.io.workspace import Workspace
from longnote.tasks.identify.design import IdentificationDesign
from longnote.tasks.identify.networks.worker import HierarchyFits, uses_stored_sentences
from longnote.tasks.identify.pairs import Pairs
from longnote.tasks.identify.settings import HIERARCHIES
from longnote.tasks.identify.sources import FromStore, FromTfidf, FromTraining, Source
from longnote.tasks.identify.trial import System

log = logging.getLogger(__name__)


@dataclass
class VectorMaker:
    """Makes the vectors of each system, by encoding notes or by training HAN or HTN."""

    design: IdentificationDesign
    workspace: Workspace
    runtime: Runtime
    encodings: list[dict[str, Any]] = field(default_factory=list)  # the summary of each pass
    _checked: dict[tuple[Kind, str], EncodingJob] = field(default_factory=dict)
    _stored: dict[tuple[Kind, str], StoredCorpus] = field(default_factory=dict)

    def check(self, systems: list[System]) -> None:
        """Refuse what the cluster cannot serve, before any earlier result is replaced."""
        if any(system.encoder in HIERARCHIES and self._untrained(system) for system in systems):
            self._worker_group()
            self.runtime.start()
        # The plan that shows a refusal is the one that is run first, so it is made once.
        if first := next((s for s in _han_first(systems) if s.encoder in self.design.recipes), None):
            kind: Kind = "segments" if first.encoder in HIERARCHIES else "notes"
            self._checked[kind, first.encoder] = self._prepare(first.encoder, kind)

    def sources(self, systems: list[System]) -> dict[System, Source]:
        """Encode and train as needed, and return where each system's trials find their vectors."""
        return {system: self._source(system) for system in _han_first(systems)}

    def _worker_group(self) -> WorkerGroup:
        settings = self.design.settings
        return WorkerGroup.choose(
            settings, self.runtime.capacity(), settings.train_workers, every_gpu=settings.train_backbone
        )

    def _source(self, system: System) -> Source:
        if system.encoder == "tfidf":
            return FromTfidf(system.pooling)
        if system.encoder in HIERARCHIES:
            return self._train(system)
        statistics = note_statistics(ENCODERS[system.encoder].readout, system.pooling)
        return FromStore(self._encode(system.encoder, "notes"), statistics, system.pooling)

    def _prepare(self, encoder: str, kind: Kind) -> EncodingJob:
        design = self.design
        return EncodingJob.prepare(
            design.cohort.corpus,
            design.recipes[encoder],
            design.settings,
            self.workspace,
            kind,
            runtime=self.runtime,
        )

    def _encode(self, encoder: str, kind: Kind) -> StoredCorpus:
        design = self.design
        key = kind, fingerprint(design.recipes[encoder].describe(design.precision))
        if key not in self._stored:
            job = self._checked.get((kind, encoder)) or self._prepare(encoder, kind)
            self._checked.clear()  # a pass adds to the store, so an earlier plan would be out of date
            self._stored[key], summary = job.run(design.cohort.corpus)
            self.encodings.append({"encoder": encoder, "kind": kind, **summary})
        return self._stored[key]

    def _untrained(self, system: System) -> list[tuple[Pairs, Location]]:
        """The pairs of each seed whose network has left no vectors yet, and the file that they belong in."""
        fits = [(pairs, self.design.vectors_file(system, pairs.seed)) for pairs in self.design.pairs]
        return [(pairs, file) for pairs, file in fits if not file.holds_table()]

    def _train(self, system: System) -> FromTraining:
        design = self.design
        settings = design.settings
        files = {pairs.seed: design.vectors_file(system, pairs.seed) for pairs in design.pairs}
        fits = self._untrained(system)
        if not fits:
            return FromTraining(files)
        stored = (
            self._encode(system.encoder, "segments")
            if uses_stored_sentences(system.pooling, settings)
            else None
        )
        group = self._worker_group()
        wait_for(group.resources, settings.wait_seconds, group.count)
        check_shared(self.workspace.scratch)
        log.info(
            "Training %s with %s pooling, for %d of %d seeds.",
            system.encoder,
            system.pooling,
            len(fits),
            len(files),
        )
        work = HierarchyFits(
            system, design.recipes[system.encoder], settings, stored, fits, self.workspace.scratch
        )
        try:
            run_training(work, group, design.checkpoint_folder(system))
        except (InputError, RedactedError) as error:
            return FromTraining(files, str(error))
        return FromTraining(files)


def _han_first(systems: list[System]) -> list[System]:
    """The pass that keeps HAN's sentence vectors gives the sliding encoders' too."""
    return sorted(systems, key=lambda system: system.encoder != "han")
