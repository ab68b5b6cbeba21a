"""Before the sweep: encode the cohort, and train the encoders that are learned."""

import logging
from dataclasses import dataclass, field
from typing import Any

from longnote.encoders.catalog import ENCODERS
from longnote.errors import InputError, RedactedError
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.hardware import wait_for
from longnote.pipeline.identification.fitting import HierarchyFits, uses_stored_sentences
from longnote.pipeline.identification.sources import FromStore, FromTfidf, FromTraining, Source
from longnote.pipeline.identification.study import Study
from longnote.pipeline.plan import StoredCorpus
from longnote.pipeline.trainer import Team, run_training
from longnote.pipeline.workspace import Workspace
from longnote.pooling import note_statistics
from longnote.store import Kind, fingerprint
from longnote.tasks.identification.settings import HIERARCHIES
from longnote.tasks.identification.trial import System

log = logging.getLogger(__name__)


@dataclass
class VectorMaker:
    study: Study
    workspace: Workspace
    encodings: list[dict[str, Any]] = field(default_factory=list)  # the summary of each pass
    _stored: dict[tuple[Kind, str], StoredCorpus] = field(default_factory=dict)

    def check(self, systems: list[System]) -> None:
        """Refuse what the cluster cannot serve, before any earlier result is replaced."""
        if any(system.encoder in HIERARCHIES for system in systems):
            self._team()
        if with_model := [system for system in systems if system.encoder in self.study.recipes]:
            self._prepare(with_model[0].encoder, "notes")

    def sources(self, systems: list[System]) -> dict[System, Source]:
        # HAN goes first: the pass that keeps its sentence vectors gives the sliding encoders' too.
        return {system: self._source(system) for system in sorted(systems, key=lambda s: s.encoder != "han")}

    def _team(self) -> Team:
        settings = self.study.settings
        return Team.choose(settings, settings.train_workers, every_gpu=settings.train_backbone)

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
        if not (
            fits := [(study.pairs[seed], file) for seed, file in files.items() if not file.holds_table()]
        ):
            return FromTraining(files)
        stored = (
            self._encode(system.encoder, "segments")
            if uses_stored_sentences(system.pooling, settings)
            else None
        )
        team = self._team()
        wait_for(team.resources, settings.wait_seconds, team.count)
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
        try:
            run_training(work, team, study.checkpoint_folder(system))
        except (InputError, RedactedError) as error:
            return FromTraining(files, str(error))
        return FromTraining(files)
