"""`adapt --model`: fine-tune an embedding model on Ray Train, from where an earlier run stopped."""

import logging
from dataclasses import replace

from longnote.encoders.catalog import ENCODERS, MINILM
from longnote.encoders.models.checkpoint import RECORD, Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings
from longnote.engine.cluster import check_shared, wait_for
from longnote.engine.on_demand import Runtime
from longnote.engine.trainer import WorkerGroup, run_training
from longnote.errors import InputError
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.tasks.adapt.charts import Charts
from longnote.tasks.adapt.contrastive.pairing import Pairing, sampled_pairs
from longnote.tasks.adapt.contrastive.start import can_start_from_topics, start_from_topics
from longnote.tasks.adapt.contrastive.worker import FineTuning
from longnote.tasks.adapt.method import Method
from longnote.tasks.adapt.sample import Sample
from longnote.tasks.adapt.settings import AdaptSettings, ContrastiveSettings
from longnote.training.progress import PROGRESS, showing_progress
from longnote.training.provenance import hashed, save_encoder

log = logging.getLogger(__name__)

_METHOD = 2  # part of a run's name. Raise it when a change alters what fine-tuning gives
# Workers and pieces do not decide the model, so a run may resume with others.
_DECISIVE = {*ContrastiveSettings.model_fields, "least_patients", "seed"} - {
    "piece_size",
    "checkpoint_steps",
    "train_workers",
}
_METRIC_PAIRS_A_DIMENSION = 6
_FEWEST_PAIRS = 8


class Contrastive(Method):
    """Fine-tunes a model so that passages of one patient lie together."""

    name = "contrastive"
    start: Checkpoint

    def __init__(self, settings: AdaptSettings) -> None:
        self.settings = settings
        self.start = Checkpoint.resolve(settings.model or MINILM)
        if self.start.is_static:
            raise InputError(
                f"The model '{self.start.name}' is static. Give --static to learn one from the notes."
            )
        self.recipe = Recipe.of(ENCODERS["native"], self.start, EncodingSettings.load())
        assert self.recipe.native is not None
        self.native = self.recipe.native

    def describe(self) -> Summary:
        native = self.native
        return {
            "contrastive": _METHOD,
            "recipe": native.describe() | {"query_prompt": native.query_prompt, "window": self.recipe.window},
            "settings": self.settings.model_dump(mode="json", include=_DECISIVE),
        }

    def train(self, charts: Charts, workspace: Workspace, folder: Location) -> Summary:
        if not (self.kept / "model" / RECORD).exists():
            self._fine_tune(charts, workspace, self.kept)
        (self.kept / "model").copy_folder_to(folder)
        progress: Summary = (self.kept / PROGRESS).read_json()
        return progress | {"steps": progress["curve"][-1]["step"]}

    def _fine_tune(self, charts: Charts, workspace: Workspace, folder: Location) -> None:
        settings = self.settings
        with Runtime(settings.cpus) as runtime:
            group = WorkerGroup.choose(settings, runtime.capacity(), settings.train_workers, every_gpu=True)
            runtime.start()
            wait_for(group.resources, settings.wait_seconds, group.count)
            check_shared(workspace.scratch)
            sample = Sample.draw(charts)
            seen = self.seen_before | hashed(charts.patients)
            start = self._prepared(sample, seen, workspace)
            window = min(settings.length, self.recipe.window)
            passages = replace(self.recipe, checkpoint=start, window=window, stride=max(window // 4, 1))
            wanted = max(settings.steps * settings.batch_size, _FEWEST_PAIRS)
            pairing = Pairing(charts, passages, wanted, settings.seed, workspace.new_scratch())
            pairs = pairing.run(settings.memory_gb)
            if pairs.count < _FEWEST_PAIRS:
                raise InputError(
                    "Without templates and copied text, the notes leave too little to train on. Add notes."
                )
            batch_size = min(settings.batch_size, pairs.count)
            steps = min(settings.steps, pairs.count // batch_size)
            log.info(
                f"Fine-tuning for {steps:,} steps of {batch_size:,} pairs, from {len(charts.patients):,} patients."
            )
            work = FineTuning(
                start,
                self.native,
                pairs,
                sampled_pairs(sample, _METRIC_PAIRS_A_DIMENSION * self.native.width, passages, settings.seed),
                settings.model_copy(update={"steps": steps, "batch_size": batch_size}),
                settings.seed,
                seen,
                folder,
            )
            with showing_progress("Fine-tuning", folder / PROGRESS, steps, "step {step:,}, loss {loss:.2f}"):
                run_training(work, group, folder / "checkpoints")

    def _prepared(self, sample: Sample, seen: set[str], workspace: Workspace) -> Checkpoint:
        """The model that training starts from."""
        if not (self.settings.topic_start and can_start_from_topics(self.recipe, sample)):
            return self.start
        if self.native.is_lower_case:
            sample = replace(sample, texts=[text.lower() for text in sample.texts])
        model = self.start.load_model()
        tokenizer = self.start.load_tokenizer()
        added = start_from_topics(model, tokenizer, sample, self.settings.least_patients, self.settings.seed)
        log.info(
            f"The model starts from the topics of {sample.patients:,} patients, with {added:,} new words."
        )
        folder = workspace.new_scratch()
        save_encoder(model, tokenizer, seen, folder)
        return Checkpoint.resolve(folder.uri)
