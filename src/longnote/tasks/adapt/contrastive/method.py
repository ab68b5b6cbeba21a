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
from longnote.tasks.adapt.contrastive.pairing import Pairing
from longnote.tasks.adapt.contrastive.topics import can_start_from_topics, count_tokens
from longnote.tasks.adapt.contrastive.worker import FineTuning
from longnote.tasks.adapt.method import Method
from longnote.tasks.adapt.settings import AdaptSettings, ContrastiveSettings
from longnote.training.progress import PROGRESS, showing_progress
from longnote.training.provenance import hashed, patients_seen

log = logging.getLogger(__name__)

_METHOD = 1  # part of a run's name. Raise it when a change alters what fine-tuning gives
# Workers and pieces do not decide the model, so a run may resume with others.
_DECISIVE = {*ContrastiveSettings.model_fields, "seed"} - {"piece_size", "checkpoint_steps", "train_workers"}
_SPARE_PAIRS_A_DIMENSION = 10  # for the metric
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

    def describe(self) -> Summary:
        native = self.recipe.native
        assert native is not None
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
        settings, native = self.settings, self.recipe.native
        assert native is not None
        window = min(settings.length, self.recipe.window)
        passages = replace(self.recipe, window=window, stride=max(window // 4, 1))
        for_steps = settings.steps * settings.batch_size
        for_metric = _SPARE_PAIRS_A_DIMENSION * native.width
        with Runtime(settings.cpus) as runtime:
            group = WorkerGroup.choose(settings, runtime.capacity(), settings.train_workers, every_gpu=True)
            runtime.start()
            wait_for(group.resources, settings.wait_seconds, group.count)
            check_shared(workspace.scratch)
            pairing = Pairing(
                charts, passages, for_steps + for_metric, settings.seed, workspace.new_scratch()
            )
            pairs = pairing.run(settings.memory_gb)
            if pairs.count < _FEWEST_PAIRS:
                raise InputError(
                    "Without templates and copied text, the notes leave too little to train on. Add notes."
                )
            spare = min(for_metric, pairs.count // 2) if for_steps else pairs.count
            training = replace(pairs, count=pairs.count - spare)
            batch_size = max(min(settings.batch_size, training.count), 2)
            steps = min(settings.steps, training.count // batch_size)
            log.info(
                f"Fine-tuning for {steps:,} steps of {batch_size:,} pairs, from {len(charts.patients):,} patients."
            )
            notes = (note for _, chart in charts for note in chart)
            has_topics = settings.topic_start and can_start_from_topics(self.recipe)
            work = FineTuning(
                self.start,
                native,
                count_tokens(notes, self.recipe) if has_topics else None,
                training,
                range(training.count, pairs.count),
                settings.model_copy(update={"steps": steps, "batch_size": batch_size}),
                settings.seed,
                patients_seen(self.start) | hashed(charts.patients),
                folder,
            )
            with showing_progress("Fine-tuning", folder / PROGRESS, steps, "step {step:,}, loss {loss:.2f}"):
                run_training(work, group, folder / "checkpoints")
