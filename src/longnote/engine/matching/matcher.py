"""The matcher: an encoder, and a model that says how well a note fits a chart."""

import logging
from dataclasses import dataclass
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.ingest.writing import read_in_memory
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import ReadingOptions
from longnote.encoders.catalog import Device, default_model
from longnote.encoders.encoder import Encoder
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.matching.checking import CorpusCheck
from longnote.engine.matching.reading import NoteReader
from longnote.engine.on_demand import Runtime
from longnote.engine.settings import EncodingRunSettings
from longnote.errors import InputError, redacted
from longnote.io.outputs import Summary
from longnote.io.storage import Location, memory_folder
from longnote.io.store import Store
from longnote.io.workspace import Workspace
from longnote.keywords import naming_keywords
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.model import MatcherModel
from longnote.matcher.registration.check import RegistrationCheck
from longnote.matcher.saving import load_matcher
from longnote.matcher.score_table import score_table
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.matcher.settings import (
    MISFILE_RATE,
    CheckingSettings,
    MatcherSettings,
)
from longnote.schema import Floats, Scores
from longnote.settings import PathLike
from longnote.sharding import in_process
from longnote.text.tokenisers import TOKENISER
from longnote.training.provenance import hashed, patients_seen

log = logging.getLogger(__name__)

_CUTTING = ("unit", "overflow", "window", "stride", "language")


@naming_keywords(fitted="folder")
@dataclass(frozen=True)
class Matcher:
    """Find notes that may be filed under the wrong patient, with the model that `longnote audit` saved.

    >>> scores = Matcher.load("run/audit/model").score(notes)
    """

    encoder: Encoder
    model: MatcherModel | None  # None until it is fitted
    peer_columns: tuple[str, ...] = ()

    @classmethod
    def load(cls, folder: PathLike, *, model: PathLike | None = None, device: Device = "auto") -> Self:
        """Open an audit's `audit/model` folder. Give `model` if its encoder now lies elsewhere."""
        return cls.from_settings(MatcherSettings.load(fitted=folder, model=model), device)

    @classmethod
    def from_settings(cls, settings: MatcherSettings, device: Device = "cpu") -> Self:
        """The saved matcher that --fitted names, or else one that is still to be fitted."""

        def encoder_for(model: str, keeps_case: bool = True, **cutting: Any) -> Encoder:
            checkpoint = Checkpoint.resolve(model).as_recorded(keeps_case)
            # Whole notes match far better than the mean of their sentences.
            needs_recipe = checkpoint.is_static or checkpoint.is_adapted
            whole = {"encoder": "native" if needs_recipe else "bert_te", "pooling": "avg"}
            return Encoder.from_settings(
                settings, checkpoint, model=model, device=device, precision="auto", **whole, **cutting
            )

        if settings.fitted is None:
            default = default_model(settings.language)
            return cls(
                encoder_for(model=settings.model or default, overflow=settings.overflow or "slide"), None
            )
        folder = Location.parse(settings.fitted)
        model, saved = load_matcher(folder)
        for name in sorted(settings.model_fields_set & set(_CUTTING)):
            if getattr(settings, name) not in (None, saved[name]):
                raise InputError(
                    f"The matcher in {folder} was fitted with --{name} {saved[name]}. Leave out --{name}."
                )
        encoder = encoder_for(
            settings.model or saved["model"],
            saved.get("keeps_case", False),
            **{name: saved[name] for name in _CUTTING},
        )
        checkpoint = encoder.recipe.checkpoint
        if checkpoint.digest != saved["model_digest"]:
            raise InputError(
                f"The matcher in {folder} was fitted on {saved['model']}, and {checkpoint.name} now holds "
                "other weights. Give that model as --model, or fit a new matcher by leaving out --fitted."
            )
        return cls(encoder, model, tuple(saved.get("peer_columns", ())))

    def score(
        self,
        notes: pd.DataFrame | pa.Table,
        *,
        patients: pd.DataFrame | pa.Table | None = None,
        misfile_rate: float = MISFILE_RATE,
        **reading: Unpack[ReadingOptions],
    ) -> pd.DataFrame:
        """Return the columns of scores.parquet, with a row for each note in the order given.

        A note is compared with the other notes of the table, so give whole charts and not only the new notes.
        `patients` is the registration table. The search is always exact here.
        """
        if not 0 < misfile_rate < 0.5:
            raise InputError("misfile_rate must lie between 0 and 0.5.")
        settings = CheckingSettings.load(
            notes=notes, patients=patients, keep_column=self.peer_columns, **reading
        )
        with redacted(), memory_folder() as folder:
            corpus, note_ids = read_in_memory(settings, folder)
            note_table = NoteTable.of(corpus, self.peer_columns)
            every = np.arange(len(note_table.notes))
            check = RegistrationCheck.run(settings, folder, corpus, note_table, every)
            suspected = check.log_ratio if check else np.zeros(len(every))
            scored = self._scores(corpus, note_table, suspected, folder) if len(every) else NoteScores.none()
        if check is not None:
            note_table, scored = check.applied(note_table, scored)
        table = score_table(note_table, scored, misfile_rate, 1, None, check).to_pandas()
        return table.iloc[np.argsort(pd.Index(note_ids).get_indexer(table["note_id"]))].reset_index(drop=True)

    def _scores(
        self, corpus: Corpus, note_table: NoteTable, suspected: Scores, folder: Location
    ) -> NoteScores:
        """Check every note as `audit --search exact` does, in this process."""
        assert self.model is not None  # `load` gives no other
        every = np.arange(len(note_table.notes))
        vectors = _no_vectors(note_table)
        if self._uses_vectors(note_table):
            vectors = np.vstack(
                [self.encoder.encode(block.texts(corpus)) for block in note_table.blocks(every)]
            )
        reader = NoteReader(corpus, vectors, self.tokeniser)
        check = CorpusCheck(reader, note_table, Store(folder / "store"), "exact", in_process)
        scored = check.check(self.model, every, suspected).scored
        return scored.explained_away(note_table.owner, self.model.mate_log_odds)

    def encoded(
        self,
        corpus: Corpus,
        note_table: NoteTable,
        settings: EncodingRunSettings,
        workspace: Workspace,
        runtime: Runtime,
    ) -> tuple[NoteReader, Summary]:
        """Encode the notes that the store lacks. Returns their reader, and the facts of the encoding."""
        if not self._uses_vectors(note_table):
            workspace.records.remember_stores(workspace.store(settings.store).folder)  # it gets signatures
            return NoteReader(corpus, _no_vectors(note_table), self.tokeniser), {
                "notes_encoded": 0,
                "seconds": {},
            }
        job = EncodingJob.prepare(corpus, self.recipe, settings, workspace, try_bf16=True, runtime=runtime)
        stored, facts = job.run(corpus)
        return NoteReader(corpus, stored, self.tokeniser, self.recipe.views[0]), facts

    def _uses_vectors(self, note_table: NoteTable) -> bool:
        """Not those of a model that was adapted to these charts: it would vouch for their misfiled notes."""
        if self.model is not None and not self.model.basis.axes.size:
            return False
        checkpoint = self.recipe.checkpoint
        if not checkpoint.is_adapted or patients_seen(checkpoint).isdisjoint(hashed(note_table.patient_ids)):
            return True
        fault = (
            f"The model {checkpoint.name} was adapted to these charts, and so to any misfiled notes in them."
        )
        if self.model is not None:
            raise InputError(
                f"{fault} This matcher relies on its vectors. Fit a new one, by an audit without --fitted."
            )
        log.info(f"{fault} The matcher leaves its vectors out, and uses topics of its own.")
        return False

    @property
    def recipe(self) -> Recipe:
        return self.encoder.recipe

    @property
    def tokeniser(self) -> str:
        return TOKENISER if self.model is None else self.model.tokeniser

    def describe(self) -> dict[str, Any]:
        """The encoder's model and how it cuts notes, and the peers' columns, which are saved with a matcher."""
        checkpoint = self.recipe.checkpoint
        model = {
            "model": checkpoint.name,
            "model_revision": checkpoint.revision,
            "model_digest": checkpoint.digest,
            **({"keeps_case": True} if checkpoint.keeps_case else {}),
            "peer_columns": self.peer_columns,
        }
        return model | {name: getattr(self.recipe, name) for name in _CUTTING}


def _no_vectors(note_table: NoteTable) -> Floats:
    return np.empty((len(note_table.notes), 0), np.float32)
