"""What an index was built with. Queries must be encoded and split into words in the same way."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from longnote.encoders.catalog import Device, default_model
from longnote.encoders.embedding import Embedding
from longnote.encoders.inputs.passages import PASSAGE_TOKENS
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import VectorSettings
from longnote.io.store import Store
from longnote.settings import PathLike
from longnote.tasks.search.settings import IndexSettings

if TYPE_CHECKING:
    from longnote.encoders.encoder import Encoder


@dataclass(frozen=True)
class Header:
    model: str
    model_digest: str
    window: int
    stride: int | None  # None if passages end at sentences, and are not sliding windows
    prompt: str
    query_prompt: str
    language: str
    keeps_case: bool = False

    @classmethod
    def choose(cls, settings: IndexSettings, earlier: Self | None, store: Store) -> tuple[Self, Recipe]:
        """What is not given stays as it was in the earlier index. Another model brings its own prompts."""
        is_kept = earlier is not None and "language" not in settings.model_fields_set
        language = earlier.language if earlier and is_kept else settings.language
        default = earlier.model if earlier else default_model(language)
        model = settings.model_for("native", default)
        given = settings.model_dump(include={"window", "stride", "prompt", "query_prompt"}, exclude_none=True)

        published = _recipe(store, model=model)
        assert published.native is not None
        usual: dict[str, Any] = {
            "window": min(PASSAGE_TOKENS, published.window),
            "prompt": published.native.prompt,
            "query_prompt": published.native.query_prompt,
        }
        if earlier and earlier.model_digest == published.checkpoint.digest:
            usual = {name: getattr(earlier, name) for name in usual}
            usual |= {} if "window" in given else {"stride": earlier.stride}
        chosen: dict[str, Any] = {"stride": None} | usual | given
        cutting = {name: chosen[name] for name in ("window", "stride", "prompt")}
        recipe = _recipe(store, model=model, language=language, **cutting)
        if chosen["stride"] is None:
            recipe = recipe.in_passages()
        checkpoint = recipe.checkpoint
        chosen |= {"language": language, "keeps_case": checkpoint.keeps_case}
        return cls(checkpoint.name, checkpoint.digest, **chosen), recipe

    def encoder(self, model: PathLike | None = None, device: Device = "cpu", **cutting: Any) -> "Encoder":
        """An encoder of questions for this index, in fp32. Give `model` if it now lies elsewhere."""
        from longnote.encoders.encoder import Encoder  # imports torch

        model = os.fspath(model or self.model)
        checkpoint = Checkpoint.resolve(model).as_recorded(self.keeps_case)
        settings = VectorSettings.load(model=model, encoder="native", precision="fp32", cache_mb=0, **cutting)
        return Encoder.from_settings(settings, checkpoint, device=device)

    def fits(self, other: "Header") -> bool:
        """Whether one index can hold the passages of both."""
        names = ("model_digest", "window", "stride", "prompt", "language", "keeps_case")
        return all(getattr(self, name) == getattr(other, name) for name in names)


def _recipe(store: Store, **settings: object) -> Recipe:
    return Embedding.of(VectorSettings.load(None, encoder="native", **settings), store).recipe
