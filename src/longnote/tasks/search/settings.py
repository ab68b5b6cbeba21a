"""The settings of `index`, `search` and `similar`."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from longnote.corpus.filters import FilterSettings
from longnote.corpus.memory import TableInput
from longnote.corpus.settings import QueryFileSettings
from longnote.engine.settings import EncodingRunSettings
from longnote.io.settings import FolderSettings
from longnote.matcher.settings import MatcherSettings
from longnote.settings import Id, InputPath


class IndexSettings(EncodingRunSettings):
    """Build the search index, or bring it up to date."""

    panel = "Encoding"

    common = ("model", "language", "keep_column", "append")

    model: InputPath | None = None
    """An embedding model, by id or folder. By default, the index's, or else one that suits the language."""
    window: PositiveInt | None = None
    """The most tokens in a passage. By default, the index's, or else 128."""
    stride: PositiveInt | None = None
    """Make passages sliding windows that start this many tokens apart. By default, they end at sentences."""
    prompt: str | None = None
    """The text before each passage. By default, the model's own prompt for documents."""
    query_prompt: str | None = None
    """The text before each query. By default, the model's own."""

    @model_validator(mode="after")
    def _passages_cover_the_note(self) -> Self:
        if self.unit == "sentence" or self.overflow == "cut":
            raise ValueError("Passages cover the whole note. Leave out --unit and --overflow")
        return self


class QuerySettings(FilterSettings):
    hits: PositiveInt = 10
    """How many patients to return for each query."""


class SearchSettings(QuerySettings, QueryFileSettings, FolderSettings):
    """Find the patients whose notes match a query."""

    panel = "Queries"

    arguments = ("query",)
    common = ("hits", "queries")

    query: str | None = Field(None, exclude=True)
    """Words or a description, which rank; and "phrases", OR, NOT and wildcards, which filter. It is not recorded."""
    queries: TableInput | None = None
    """A table of query_id and text. Their hits are written to search/hits.parquet."""
    excerpts: bool = False
    """Put each passage in hits.parquet, which then holds patient text."""
    allow_stale: bool = False
    """Search even though some notes are not indexed yet. Those cannot be found."""
    model: InputPath | None = None
    """Where the index's model now lies, if it has moved."""

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if (self.query is None) == (self.queries is None):
            raise ValueError("Give either a QUERY or --queries FILE")
        return self


class SimilarSettings(MatcherSettings, EncodingRunSettings):
    """Find similar patients."""

    common = ("patient", "text", "all", "neighbours", "model")

    patient: Id | None = None
    """Find the neighbours of the patient with this id."""
    text: str | None = Field(None, exclude=True)
    """Find the patients nearest to this text. It is not recorded."""
    all: bool = False
    """Find the neighbours of every patient."""
    neighbours: PositiveInt = 10
    """How many for each."""
    duplicates: bool = True
    """With --all, also list the pairs of charts that may be one person. Unless `audit` has, it takes as long as one."""

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if (self.patient is not None) + (self.text is not None) + self.all != 1:
            raise ValueError("Give one of --patient ID, --text TEXT and --all")
        if self.text is not None and not self.text.strip():
            raise ValueError("--text is blank. Describe the patient that you look for")
        return self
