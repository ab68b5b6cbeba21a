"""What a Ray Train worker does to pretrain."""

from dataclasses import dataclass, replace
from functools import partial

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.trainer import checkpointing, worker_device
from longnote.io.storage import Location
from longnote.tasks.pretrain.distributed import Sequences
from longnote.tasks.pretrain.loop import held_out_examples, pretrain_model, unigram_perplexity
from longnote.tasks.pretrain.settings import PretrainingSettings
from longnote.tasks.pretrain.start import load_language_model
from longnote.training.loop import State
from longnote.training.provenance import save_encoder
from longnote.training.steps import rank_and_workers

PROGRESS = "progress.json"


@dataclass(frozen=True)
class Pretraining:
    """The work for Ray Train: pretrain from the last checkpoint, record the progress, and save the model."""

    start: Checkpoint
    sequences: Sequences
    settings: PretrainingSettings
    patients_seen: set[str]
    clean_text: bool
    folder: Location

    def __call__(self) -> None:
        settings, hooks = self.settings, checkpointing("pretraining")
        is_first = rank_and_workers()[0] == 0
        model = load_language_model(self.start, settings.seed).to(worker_device())
        held_out = held_out_examples(model, self.sequences.held_out)
        facts = {
            "unigram_perplexity": unigram_perplexity(self.sequences.token_counts, held_out),
            "held_out_targets": sum(len(example.targets) for example in held_out),
            "sequences": self.sequences.count,
            "tokens": int(self.sequences.token_counts.sum()),
            "resumed_at_step": hooks.resume_from["curve"][-1]["step"] if hooks.resume_from else 0,
        }

        def record(state: State) -> None:
            if is_first:
                (self.folder / PROGRESS).write_json(facts | {"curve": state["curve"]})

        def checkpoint(state: State) -> None:
            hooks.after_epoch(state)
            record(state)

        batches = partial(
            self.sequences.batches, steps=settings.steps, batch_size=settings.batch_size, seed=settings.seed
        )
        curve = pretrain_model(model, batches, held_out, settings, replace(hooks, after_epoch=checkpoint))
        record({"curve": curve})
        if is_first:
            tokenizer = self.start.load_tokenizer()
            save_encoder(model.model, tokenizer, self.patients_seen, self.folder / "model", self.clean_text)
