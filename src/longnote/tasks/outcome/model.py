"""`longnote.OutcomeModel`: a model that `outcome` saved, ready to score patients. It needs no Ray."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Unpack

import pandas as pd
import pyarrow as pa

from longnote.corpus.ingest import read_in_memory
from longnote.corpus.labels import KEYS, as_binary, read_examples
from longnote.corpus.names import key_of
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import ReadingOptions
from longnote.encoders.catalog import Device
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.local import LocalEncoder, local_device
from longnote.errors import InputError, redacted
from longnote.io.database import Database, open_database
from longnote.io.storage import Location, memory_folder
from longnote.io.store import Kind
from longnote.settings import PathLike
from longnote.tasks.outcome.examples import Examples, select_examples, with_keys
from longnote.tasks.outcome.inputs import Inputs, corpus_to_encode, recipe_of
from longnote.tasks.outcome.methods import METHODS, method_named
from longnote.tasks.outcome.saved import CARD, SavedModel
from longnote.tasks.outcome.settings import MethodSettings, PredictSettings

log = logging.getLogger(__name__)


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

    @classmethod
    def load(cls, folder: PathLike, *, device: Device = "auto") -> Self:
        """Open a folder of `outcome/models`, or a folder above it that holds only one model."""
        return cls(_find_model(Location.parse(folder)), device)

    def predict(
        self,
        notes: pd.DataFrame | pa.Table,
        examples: pd.DataFrame | pa.Table | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> pd.DataFrame:
        """Return the columns of predictions.parquet, with a row for each patient who has notes to use.

        `examples` asks for rows by `patient_id` instead, each perhaps with an `encounter_id` or `prediction_time`.
        """
        settings = PredictSettings.load(notes=notes, examples=examples, **reading)
        with redacted(), memory_folder() as folder:
            corpus = read_in_memory(settings, folder / "corpus")[0]
            with open_database(folder) as database:
                wanted, chosen, _ = self.select(database, corpus, settings, folder / "examples")
                inputs = Inputs(self.method, self.settings)
                if self.checkpoint is not None:
                    texts, kind = corpus_to_encode(
                        self.method, self.settings, chosen, database, folder / "texts"
                    )
                    inputs = replace(inputs, stored=_LocalVectors(texts, kind, self._encoder))
            scored = self.score(chosen, inputs, folder)
        if left_out := len(wanted) - len(scored):
            log.warning(f"{left_out:,} examples have no notes to use, and are left out.")
        return with_keys(scored.drop(columns="label")).to_pandas()

    def select(
        self, database: Database, corpus: Corpus, settings: PredictSettings, folder: Location
    ) -> tuple[pd.DataFrame, Examples, list[dict[str, Any]]]:
        """Return the rows that were asked for, those of them that have notes, and the flow table."""
        wanted = _rows_to_score(database, corpus, settings, self.outcome)
        return wanted, *select_examples(
            database, corpus, wanted, settings.category or self.card["category"], folder
        )

    def score(self, examples: Examples, inputs: Inputs, scratch: Location) -> pd.DataFrame:
        """Add the `outcome` and its `probability` to the examples' rows."""
        loaded, device = inputs.load(examples, scratch), local_device(self.device, "auto")
        scores = method_named(self.method).score(self._learned, loaded, self.settings, device)
        return examples.rows.assign(outcome=self.outcome, probability=scores)

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The language model that was saved with it, if the method has one."""
        has_one = method_named(self.method).reads != "text"
        return Checkpoint.resolve((self.folder / "encoder").uri) if has_one else None

    def precision_for(self, asked: str, on_gpu: bool) -> str:
        """The precision to encode in. `auto` is that of the study, where it can be repeated."""
        of_study = self.settings.precision
        # int8 would be calibrated anew, so a probability would depend on who else is scored.
        automatic = "fp32" if of_study == "int8" or (of_study == "fp16" and not on_gpu) else of_study
        if (precision := automatic if asked == "auto" else asked) != of_study:
            log.warning(
                "The study ran in %s and this runs in %s, so probabilities may differ.", of_study, precision
            )
        return precision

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


def _rows_to_score(
    database: Database, corpus: Corpus, settings: PredictSettings, outcome: str
) -> pd.DataFrame:
    """The keys, and the `label` if the table has this outcome's."""
    if settings.examples is None:
        table = pd.DataFrame({"patient_id": list(corpus.patient_ids())})
        table = table.assign(encounter_id=None, prediction_time=pd.NaT)
    else:
        table = read_examples(database, settings.examples, settings).rename(columns=key_of)
    labels = as_binary(table[key_of(outcome)]) if key_of(outcome) in table else float("nan")
    return (
        table[KEYS.names]
        .assign(label=labels)
        .drop_duplicates(KEYS.names)
        .sort_values(KEYS.names, ignore_index=True)
    )
