"""What a Ray Train worker does to pretrain."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.trainer import checkpointing, worker_device
from longnote.io.storage import Location
from longnote.schema import Indices
from longnote.tasks.pretrain.loop import held_out_examples, pretrain_model, unigram_perplexity
from longnote.tasks.pretrain.settings import PretrainingSettings
from longnote.tasks.pretrain.start import load_language_model
from longnote.tasks.pretrain.tokenising import Sequences
from longnote.training.progress import PROGRESS, record_progress, recording_progress
from longnote.training.provenance import save_encoder
from longnote.training.steps import rank_and_workers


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
        model = load_language_model(self.start, settings.seed).to(worker_device())
        held_out = held_out_examples(model, self.sequences.held_out)
        facts = {
            "unigram_perplexity": unigram_perplexity(self.sequences.token_counts, held_out),
            "held_out_targets": sum(len(example.targets) for example in held_out),
            "sequences": self.sequences.training.count,
            "tokens": int(self.sequences.token_counts.sum()),
            "resumed_at_step": hooks.resume_from["curve"][-1]["step"] if hooks.resume_from else 0,
        }
        file = self.folder / PROGRESS
        curve = pretrain_model(
            model, self._batches, held_out, settings, recording_progress(hooks, file, facts)
        )
        record_progress(file, facts | {"curve": curve})
        if rank_and_workers()[0] == 0:
            tokenizer = self.start.load_tokenizer()
            save_encoder(
                model.model,
                tokenizer,
                self.patients_seen,
                self.folder / "model",
                self.clean_text,
                self.start.is_adapted,
            )

    def _batches(self, first: int) -> Iterator[list[Indices]]:
        settings = self.settings
        for batch in self.sequences.training.batches(
            first, settings.steps, settings.batch_size, settings.seed
        ):
            yield [tokens.astype(np.int64) for tokens in batch["tokens"].to_numpy()]
