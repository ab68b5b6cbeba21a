"""`longnote.Encoder` and `longnote.EncodeBatch`: texts in memory to the vectors that `embed` writes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from longnote.encoders.catalog import Device, EncoderName, Overflow, Precision, Unit
from longnote.encoders.embedding import Embedding
from longnote.encoders.local import LocalEncoder
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.pooling import Pooling, Totals
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings, VectorSettings
from longnote.errors import InputError, list_labels
from longnote.io.characters import is_blank
from longnote.keywords import naming_keywords
from longnote.schema import Floats, statistics_of, vector_column
from longnote.settings import PathLike


@naming_keywords()
@dataclass(eq=False, repr=False)
class Encoder(TransformerMixin, BaseEstimator):
    """Turn long notes into vectors in this process. It is also a scikit-learn transformer.

    The arguments are the settings of `longnote embed`, with the same defaults. The model loads at first use.

    >>> vectors = Encoder("sentence-transformers/all-MiniLM-L6-v2").encode(["Afebrile overnight."])
    """

    model: PathLike | None = None
    _: KW_ONLY
    encoder: EncoderName | None = None  # native for a model with a recipe of its own, else bert_te_sliding
    pooling: Pooling | None = None  # mean_max, or avg under native
    prompt: str | None = None
    language: str = "en"
    window: int | None = None
    stride: int | None = None
    unit: Unit | None = None
    overflow: Overflow | None = None
    device: Device = "auto"
    precision: Literal["auto", Precision] = "auto"
    least_cosine: float = 0.99
    token_budget: int | None = None
    cache_mb: int = 512

    @classmethod
    def from_settings(cls, settings: EncodingSettings, checkpoint: Checkpoint, **changes: Any) -> Self:
        """The encoder that a command's settings describe, for a model that is resolved already."""
        given = settings.model_dump(include={field.name for field in fields(Encoder)})
        encoder = cls(**given | changes)
        encoder._embedding = encoder._resolve(checkpoint)
        return encoder

    def encode(self, texts: Iterable[str]) -> Floats:
        """Return a float32 array with one row for each text."""
        checked = _as_list(texts, "texts")
        for position, text in enumerate(checked):
            if not isinstance(text, str):
                raise InputError(
                    f"The text at position {position} is missing or not a string. Drop it, or make it ''."
                )
        wanted = [statistics_of(self.recipe.views).index(name) for name in self._embedding.statistics]
        vectors, start = np.empty((len(checked), self.width), np.float32), 0
        for notes in self._local(checked):
            pooled = notes.pooled()[:, wanted]
            vectors[start : start + len(pooled)] = pooled.reshape(len(pooled), -1)
            start += len(pooled)
        return vectors

    def encode_patients(
        self, texts: Iterable[str], patient_ids: Iterable[Hashable]
    ) -> tuple[list[Any], Floats]:
        """Pool the notes of each patient. Returns the ids, in the order first met, and one row for each.

        As in `embed`, a note without text is left out, and so is a patient who has no other.
        """
        notes = pd.Series(_as_list(texts, "texts"), dtype=object)
        owners = _as_list(patient_ids, "patient ids")
        if len(notes) != len(owners):
            raise InputError(
                f"There are {len(notes):,} texts and {len(owners):,} patient ids. Give one for each."
            )
        has_text = notes.notna() & notes.map(lambda text: not isinstance(text, str) or not is_blank(text))
        charts, ids = pd.factorize(pd.Series(owners, dtype=object)[has_text])
        if (charts < 0).any():
            raise InputError("A patient id is missing. Fill it in, or drop the note.")
        order = np.argsort(charts, kind="stable")
        vectors = self.encode(notes[has_text].iloc[order])
        totals = Totals.of_runs(vectors, np.searchsorted(charts[order], np.arange(len(ids))))
        return ids.tolist(), totals.pooled(self._embedding.settings.pooling)

    def fit(self, X: Iterable[str], y: object = None) -> Self:
        """Do nothing, as an encoder learns nothing from the texts."""
        return self

    def transform(self, X: Iterable[str]) -> Floats:
        """The same as `encode`."""
        return self.encode(X)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """A name for each column, such as `mean_of_token_mean_0`."""
        columns = range(self.recipe.width)
        return np.array([f"{name}_{i}" for name in self._embedding.statistics for i in columns], object)

    @property
    def recipe(self) -> Recipe:
        """The exact model, and how notes are cut for it."""
        return self._embedding.recipe

    @property
    def width(self) -> int:
        """The length of a note's vector."""
        return self._embedding.note_width

    @cached_property
    def _embedding(self) -> Embedding:
        return self._resolve()

    def _resolve(self, checkpoint: Checkpoint | None = None) -> Embedding:
        given = {field.name: getattr(self, field.name) for field in fields(Encoder) if field.name != "device"}
        return Embedding.of(VectorSettings.load(**given), checkpoint=checkpoint)

    @cached_property
    def _local(self) -> LocalEncoder:
        return LocalEncoder(self.recipe, self._embedding.settings, self.device)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dataclass_fields__:  # as by `set_params`, after which the loaded model may not fit
            for loaded in ("_embedding", "_local"):
                self.__dict__.pop(loaded, None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the settings. The model is loaded again by its name."""
        return {name: value for name, value in vars(self).items() if name not in ("_embedding", "_local")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.two_d_array = False, True, False
        return tags


@naming_keywords()
@dataclass(eq=False, repr=False, kw_only=True)
class EncodeBatch(Encoder):
    """An `Encoder` for Ray Data's `map_batches`. It adds a column of vectors to each batch.

    >>> dataset.map_batches(EncodeBatch, fn_constructor_kwargs={"model": model}, compute=ActorPoolStrategy(size=4))
    """

    text_column: str = "text"
    vector_column: str = "vector"

    def __call__(self, batch: Any) -> Any:
        """Take a batch in any of Ray Data's formats, and return it in the same one."""
        names = batch.column_names if isinstance(batch, pa.Table) else list(batch)
        if self.text_column not in names:
            raise InputError(
                f"The batch has no column '{self.text_column}'. "
                f"Give text_column one of: {list_labels(map(str, names))}."
            )
        vectors = self.encode(batch[self.text_column])
        if isinstance(batch, pa.Table):
            others = batch.select([name for name in names if name != self.vector_column])
            return others.append_column(self.vector_column, vector_column(vectors))
        if isinstance(batch, pd.DataFrame):
            return batch.assign(**{self.vector_column: list(vectors)})
        return {**batch, self.vector_column: vectors}


def _as_list(values: Any, what: str) -> list[Any]:
    """A list, a Series, an array, or a table of one column, as scikit-learn's ColumnTransformer gives."""
    shape = getattr(values, "shape", ())
    if (
        isinstance(values, str | bytes | Mapping)
        or not isinstance(values, Iterable)
        or shape[1:] not in ((), (1,))
    ):
        raise InputError(f"Give the {what} as a list or as one column, even if there is only one.")
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.to_pylist()
    return np.asarray(values, object).ravel().tolist() if shape else list(values)
