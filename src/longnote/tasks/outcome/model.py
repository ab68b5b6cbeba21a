"""`longnote.OutcomeModel`: a model that `outcome` saved, ready to score patients. It needs no Ray."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.examples.table import KEYS
from longnote.corpus.ingest.writing import read_in_memory
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import ExampleOptions
from longnote.encoders.catalog import Device
from longnote.encoders.local import LocalEncoder, local_device
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.errors import InputError, redacted
from longnote.io.database import Database, open_database
from longnote.io.storage import Location, memory_folder
from longnote.io.store import Kind
from longnote.keywords import naming_keywords
from longnote.schema import Scores
from longnote.settings import PathLike
from longnote.tasks.outcome.examples.inputs import Inputs, corpus_to_encode, recipe_of
from longnote.tasks.outcome.examples.selection import Examples, select_examples, with_keys, write_texts
from longnote.tasks.outcome.examples.to_score import rows_to_score
from longnote.tasks.outcome.kinds import kind_from
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods import COVARIATES, METHODS, method_named
from longnote.tasks.outcome.offsets import whole_outputs
from longnote.tasks.outcome.saved import CARD, SavedModel
from longnote.tasks.outcome.sentences import Chart, telling_sentences
from longnote.tasks.outcome.settings import PredictSettings

log = logging.getLogger(__name__)

SENTENCES = 3  # each way, in an explanation
_EXPLANATIONS = pa.schema(
    [*KEYS, *((name, pa.string()) for name in ("outcome", "note_id", "sentence")), ("effect", pa.float64())]
)


@naming_keywords(fitted="folder")
class OutcomeModel:
    """Predict an outcome with one of the models that `longnote outcome` saved.

    >>> predictions = OutcomeModel.load("run/outcome/models/died-tfidf-seed0").predict(notes)
    """

    def __init__(self, saved: SavedModel, device: Device = "auto") -> None:
        self.folder, self.card, self.device = saved.folder, saved.card, device
        self.outcome: str = self.card["outcome"]
        self.method: str = self.card["method"]
        if self.method not in METHODS:
            raise InputError(
                f"The model {self.folder} is of a method that this longnote lacks. Upgrade longnote."
            )
        self.settings, self._learned = MethodSettings.load(**self.card["settings"]), saved.learned()
        self.covariates: list[str] = self.card.get("covariates", [])
        self.kind = kind_from(**self.card.get("kind", {}))

    @classmethod
    def load(cls, folder: PathLike, *, device: Device = "auto") -> Self:
        """Open a folder of `outcome/models`, or a folder above it that holds only one model."""
        return cls(_find_model(Location.parse(folder)), device)

    def predict(
        self,
        notes: pd.DataFrame | pa.Table,
        examples: pd.DataFrame | pa.Table | None = None,
        **reading: Unpack[ExampleOptions],
    ) -> pd.DataFrame:
        """Return the columns of predictions.parquet, with a row for each patient who has notes to use.

        `examples` asks for rows by `patient_id` instead, each perhaps with an `encounter_id` or `prediction_time`.
        It must hold the model's `covariates`.
        """
        with self._examples(notes, examples, reading) as (chosen, folder):
            scored = self.score(chosen, self._local_inputs(chosen, folder), folder)
        return with_keys(scored).to_pandas()

    def explain(
        self,
        notes: pd.DataFrame | pa.Table,
        examples: pd.DataFrame | pa.Table | None = None,
        *,
        sentences: int = SENTENCES,
        **reading: Unpack[ExampleOptions],
    ) -> pd.DataFrame:
        """Return the columns of explanations.parquet: the `sentences` that raise each prediction most, and lower it.

        A sentence's `effect` is how much lower the prediction would be without it.
        """
        if sentences < 1:
            raise InputError("`sentences` must be at least 1.")
        with self._examples(notes, examples, reading) as (chosen, _):
            return pa.concat_tables(self.explanations(chosen, sentences)).to_pandas()

    def select(
        self, database: Database, corpus: Corpus, settings: PredictSettings, folder: Location
    ) -> tuple[pd.DataFrame, Examples, list[dict[str, Any]]]:
        """Return the rows that were asked for, those of them that have notes, and the flow table."""
        rules = {}
        if self.covariates:
            rules = (self._learned.without(COVARIATES)[1] or self._learned).parts["coding"]
        wanted = rows_to_score(database, corpus, settings, self.outcome, CovariateCoding(rules))
        return wanted, *select_examples(
            database, corpus, wanted, settings.category or self.card["category"], folder
        )

    def score(self, examples: Examples, inputs: Inputs, scratch: Location) -> pd.DataFrame:
        """The examples' keys, with the `outcome` and its predictions."""
        predictions = pd.DataFrame(self.kind.predictions(self._outputs(examples, inputs, scratch)))
        named = predictions.rename(columns={"score": self.kind.score_column})
        return examples.rows[KEYS.names].assign(outcome=self.outcome).join(named)

    def explanations(self, examples: Examples, count: int = SENTENCES) -> Iterator[pa.Table]:
        """The rows of explanations.parquet, a few examples at a time."""
        if self.method == COVARIATES:
            raise InputError("This model reads no notes, so no sentence can explain it.")
        charts = (
            Chart(example, list(own[:, 0]), list(own[:, 1]), self.settings.language)
            for example, own in examples.notes_of_each("note_id", "text")
        )
        for rows in telling_sentences(
            charts, partial(self._variant_outputs, examples.rows), self.kind, count
        ):
            found = pd.DataFrame(rows, columns=["example", "note_id", "sentence", "effect"])
            named = found.join(examples.rows[KEYS.names], on="example").assign(outcome=self.outcome)
            yield pa.Table.from_pandas(named, _EXPLANATIONS, preserve_index=False).replace_schema_metadata()

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The language model that was saved with it, if the method has one."""
        has_one = method_named(self.method).has_model
        return Checkpoint.resolve((self.folder / "encoder").uri) if has_one else None

    def precision_for(self, asked: str, on_gpu: bool) -> str:
        """The precision to encode in. `auto` is that of the study, where it can be repeated."""
        of_study = self.settings.precision
        automatic = "fp32" if of_study == ("int8" if on_gpu else "fp16") else of_study
        if (precision := automatic if asked == "auto" else asked) != of_study:
            log.warning(
                "The study ran in %s and this runs in %s, so probabilities may differ.", of_study, precision
            )
        return precision

    @contextmanager
    def _examples(
        self, notes: Any, examples: Any, reading: ExampleOptions
    ) -> Iterator[tuple[Examples, Location]]:
        settings = PredictSettings.load(notes=notes, examples=examples, **reading)
        with redacted(), memory_folder() as folder:
            corpus = read_in_memory(settings, folder / "corpus")[0]
            with open_database(folder) as database:
                wanted, chosen, _ = self.select(database, corpus, settings, folder / "examples")
            if left_out := len(wanted) - len(chosen.rows):
                log.warning(f"{left_out:,} examples have no notes to use, and are left out.")
            yield chosen, folder

    def _local_inputs(self, examples: Examples, folder: Location) -> Inputs:
        if self.checkpoint is None:
            return Inputs(self.method, self.settings)
        with open_database(folder) as database:
            texts, kind = corpus_to_encode(self.method, self.settings, examples, database, folder / "texts")
        return Inputs(self.method, self.settings, _LocalVectors(texts, kind, self._encoder))

    def _outputs(self, examples: Examples, inputs: Inputs, scratch: Location) -> Scores:
        covariates, device = examples.rows[self.covariates], local_device(self.device, "auto")
        loaded = inputs.load(examples, covariates, scratch)
        return whole_outputs(
            method_named(self.method), self._learned, loaded, covariates, self.settings, device
        )

    def _variant_outputs(self, rows: pd.DataFrame, variants: list[tuple[int, list[str]]]) -> Scores:
        """Variants share most of their notes, so each text is written, and encoded, once."""
        numbers = {
            text: i for i, text in enumerate(dict.fromkeys(text for _, own in variants for text in own))
        }
        members = [np.array([numbers[text] for text in own]) for _, own in variants]
        with redacted(), memory_folder() as folder:
            with open_database(folder) as database:
                notes = write_texts(
                    database, (("", f"{i:09}", text) for text, i in numbers.items()), folder / "notes"
                )
            examples = Examples(rows.iloc[[example for example, _ in variants]], notes, members, "")
            return self._outputs(examples, self._local_inputs(examples, folder), folder)

    @cached_property
    def _encoder(self) -> LocalEncoder:
        assert self.checkpoint is not None
        precision = self.precision_for("auto", local_device(self.device, "auto") == "cuda")
        recipe = recipe_of(self.method, self.checkpoint, self.settings)
        return LocalEncoder(recipe, self.settings.model_copy(update={"precision": precision}), self.device)


@dataclass(frozen=True)
class _LocalVectors:
    """Stands in for the store, by encoding a corpus as it is read."""

    corpus: Corpus
    kind: Kind
    encoder: LocalEncoder

    def read_all(self, columns: Sequence[str], rows: int = 0) -> Iterator[pa.Table]:
        notes, start = self.corpus.scan(["note_id", "text"]).read_all(), 0
        for encoded in self.encoder(notes["text"].to_pylist()):
            table = encoded.statistics() if self.kind == "notes" else encoded.sequences()
            yield table.select(columns).append_column("note_id", notes["note_id"].slice(start, len(table)))
            start += len(table)


def _find_model(folder: Location) -> SavedModel:
    if SavedModel(folder).is_whole:
        return SavedModel(folder)
    cards = (
        []
        if folder.is_file()
        else [name for name in folder.files(f"/{CARD}") if not name.startswith("cache/")]
    )
    if len(cards) == 1:
        return SavedModel((folder / cards[0]).parent)
    if cards:
        raise InputError(
            f"{folder} holds {len(cards)} models. Give --fitted one, such as {(folder / cards[0]).parent}."
        )
    raise InputError(
        f"{folder} holds no model that `longnote outcome` saved. Give --fitted a folder of outcome/models."
    )
