"""What a Ray Train worker does for HAN or HTN: train each seed in turn, and save its vectors."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import torch

from longnote.encoders.pooling import segment_views
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.engine.encoding.plan import StoredCorpus
from longnote.engine.trainer import checkpointing, worker_device
from longnote.io.storage import Location
from longnote.schema import vector_column
from longnote.tasks.identify.networks.fitting import fit_hierarchy
from longnote.tasks.identify.networks.hierarchy import Hierarchy
from longnote.tasks.identify.networks.sentences import FrozenBackbone, LiveSentences
from longnote.tasks.identify.pairs import Pairs
from longnote.tasks.identify.settings import HierarchySettings, IdentifySettings
from longnote.tasks.identify.trial import System
from longnote.training.sequences import StoredSegments
from longnote.training.steps import rank_and_workers


def uses_stored_sentences(pooling: str, settings: HierarchySettings) -> bool:
    """Whether the store's sentence vectors will do, as they do unless the pooling or backbone is trained."""
    return pooling != "att" and not settings.train_backbone


def curve_file(vectors: Location) -> Location:
    """The file of held-out losses that lies beside a trained network's vectors."""
    return vectors.parent / vectors.name.replace(".parquet", ".json")


@dataclass(frozen=True)
class HierarchyFits:
    """The work for Ray Train: fit one HAN or HTN under each seed that has no vectors yet."""

    system: System
    recipe: Recipe
    settings: IdentifySettings
    stored: StoredCorpus | None  # of segments; None where sentences are encoded as training goes
    fits: list[tuple[Pairs, Location]]
    scratch: Location

    def __call__(self) -> None:
        system, width = self.system, self.recipe.checkpoint.width
        for pairs, file in self.fits:
            if file.holds_table():  # before a worker was lost
                continue
            torch.manual_seed(pairs.seed)
            model = Hierarchy(system.encoder, system.pooling, self._sentences(), width, self.settings)
            vectors, curve = fit_hierarchy(
                model.to(worker_device()), pairs, self.settings, checkpointing(file.name)
            )
            if rank_and_workers()[0] == 0:
                curve_file(file).write_json(curve)
                file.write_table(
                    pa.table(
                        {"history": vector_column(vectors[:, 0]), "target": vector_column(vectors[:, 1])}
                    )
                )

    @property
    def _most_sentences(self) -> int:
        return self.settings.han_sentences if self.system.encoder == "han" else self.settings.htn_sentences

    def _sentences(self) -> StoredSegments | LiveSentences:
        if self.stored is not None:
            return self._stored_sentences
        backbone = (
            self.recipe.checkpoint.load_model() if self.settings.train_backbone else self._frozen_backbone
        )
        texts = list(self.fits[0][0].cohort.texts())
        return LiveSentences(
            texts,
            Segmenter(self.recipe),
            backbone,
            self.system.pooling,
            self._most_sentences,
            self.settings.token_budget,
        )

    @cached_property
    def _stored_sentences(self) -> StoredSegments:
        assert self.stored is not None
        views = segment_views("tokens", self.system.pooling)
        return StoredSegments(
            self.stored.read_all(views, rows=128), views, self._most_sentences, self.scratch
        )

    @cached_property
    def _frozen_backbone(self) -> FrozenBackbone:
        checkpoint = self.recipe.checkpoint
        with torch.random.fork_rng():  # loading may draw numbers, and only the first seed loads
            return FrozenBackbone(
                checkpoint.load_model().to(worker_device()),
                checkpoint.load_tokenizer(),
                self.settings.token_budget,
            )
