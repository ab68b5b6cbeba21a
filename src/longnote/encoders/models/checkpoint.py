"""Find a Hugging Face model and pin its exact version. Only loading it imports torch."""

import hashlib
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, Self

import huggingface_hub.constants
import huggingface_hub.utils
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

from longnote.errors import InputError
from longnote.io.copies import download
from longnote.io.storage import Location, is_remote
from longnote.io.store import Store
from longnote.version import library_version

RECORD = "longnote.json"  # what longnote knows of a model that it trained. It is in no digest
_SETUP_FILES = [
    "config.json",
    "tokenizer*.json",
    "*_tokens*.json",
    "vocab*",
    "merges.txt",
    "*.codes",
    "*.model",
]
_WEIGHT_FILES = ["model*.safetensors*", "pytorch_model*.bin*"]  # by preference
MODULES = "modules.json"
_RECIPE_FILES = [MODULES, "sentence_bert_config.json", "config_sentence_transformers.json", "[0-9]_*/*"]
_STATIC = "0_StaticEmbedding"  # where older releases of sentence-transformers put a static model
_ROUTER = "router_config.json"
_FACTS = 2  # raise it when `inspect_model` finds something new


@dataclass(frozen=True)
class Checkpoint:
    """One exact version of a model. The driver resolves it once, and every worker loads that version."""

    name: str  # a hub id, an absolute path, or a URI without its credentials
    revision: str | None  # the hub's commit
    digest: str  # of the weights, configuration and tokenizer
    family: str  # such as bert, xlnet or static
    width: int
    vocabulary: int  # the rows of its table of embeddings
    token_limit: int | None
    special_tokens: int
    has_global_attention: bool
    flops_per_token: int
    is_packable: bool
    is_decoder: bool  # no token sees a later one
    has_own_recipe: bool  # sentence-transformers' files lie with it
    keeps_case: bool = False  # against transformers' default, as its vocabulary is cased and no file says so
    token_types: bool = False  # whether XLNet is told which token is its last
    is_adapted: bool = False  # `adapt` taught it, or its forebear, which notes belong to one patient
    remote: Location | None = field(default=None, compare=False)  # the folder, if in an object store

    @classmethod
    def resolve(cls, name: str, store: Store | None = None) -> Self:
        """Find the model that a hub id, folder or URI names, check that it loads, and pin its version.

        A model that the `store` has met before is not loaded, so a run with nothing to encode needs no torch.
        """
        remote = Location.parse(name) if is_remote(name) else None
        if remote is not None:
            name, revision, folder = str(remote), None, _fetch(remote)
        elif Path(name := name.removeprefix("file://")).expanduser().is_dir():
            folder = Path(name).expanduser().resolve()
            name, revision = str(folder), None
        else:
            folder = _download(name)
            revision = folder.name
        digest, source = _digest(folder, name), remote or Location.parse(folder)
        if (facts := store.facts_of(_facts_key(digest)) if store else None) is None:
            from longnote.encoders.models import loading, static  # import torch

            own = folder / _subfolder(folder)
            if static.holds_table(own):
                facts = static.inspect_static(own, name)
            else:
                if not (source / RECORD).exists():  # what longnote saved, it also ran without that code
                    loading.refuse_own_code(folder, name)
                facts = loading.inspect_model(folder, name)
        if revision is not None and not (source / MODULES).exists():
            with suppress(InputError):  # the model itself may be cached where the hub is out of reach
                _snapshot(name, revision, [MODULES, "config.json"])  # the hub warns if no file matches
        has_own_recipe = facts["family"] == "static" or (source / MODULES).exists()
        record = (source / RECORD).read_json() if (source / RECORD).exists() else None
        # An XLNet that longnote 0.1.0 trained never saw token types, and keeps the way it was trained.
        token_types = facts["family"] == "xlnet" and (record is None or record.get("token_types", False))
        return cls(
            name,
            revision,
            digest,
            **facts,
            has_own_recipe=has_own_recipe,
            token_types=token_types,
            is_adapted=bool(record and record.get("is_adapted")),
            remote=remote,
        )

    def as_recorded(self, keeps_case: bool) -> Self:
        """The model as a saved matcher or index used it, which may have been on lower-cased text."""
        return replace(self, keeps_case=self.keeps_case and keeps_case)

    def record_in(self, store: Store) -> None:
        """Keep what was found out by loading the model, for `resolve`."""
        own = ("name", "revision", "digest", "has_own_recipe", "token_types", "is_adapted", "remote")
        store.keep_facts(
            _facts_key(self.digest), {key: value for key, value in vars(self).items() if key not in own}
        )

    def recipe_folder(self) -> Location:
        """The folder that holds the model's sentence-transformers files, downloaded first if need be."""
        return self.location or Location.parse(_snapshot(self.name, self.revision, _RECIPE_FILES))

    @property
    def is_static(self) -> bool:
        """Whether it is a table of token vectors, with no network over them."""
        return self.family == "static"

    @property
    def location(self) -> Location | None:
        """The model's folder, which every worker must be able to see. None for a model of the hub."""
        return self.remote or (Location.parse(self.name) if self.revision is None else None)

    def folder(self) -> Path:
        """The model's folder on this node, downloaded first if need be."""
        if self.revision is not None:
            return _download(self.name, self.revision)
        if self.remote is not None:
            return copy if (copy := _copies() / self.digest).is_dir() else _fetch(self.remote)
        if not Path(self.name).is_dir():
            raise InputError(f"A worker cannot see the model folder {self.name}. Put it on shared storage.")
        return Path(self.name)

    def load_tokenizer(self) -> Any:
        from longnote.encoders.models import loading, static  # import torch

        folder = self.folder()
        if self.is_static:
            return static.load_static_tokenizer(folder / _subfolder(folder))
        return loading.load_tokenizer(folder, self.token_types, self.keeps_case)

    def load_model(self, dtype: Any = None) -> Any:
        """Load the model in evaluation mode, and refuse a folder whose content has changed."""
        from longnote.encoders.models import loading, static  # import torch

        folder = self.folder()
        if self.revision is None and _digest(folder, self.name) != self.digest:
            raise InputError(
                f"The model folder {self.name} differs between nodes, or changed during the run. Run again."
            )
        if self.is_static:
            return static.StaticModel.load(folder, _subfolder(folder))
        return loading.load_model(folder, dtype)


def _subfolder(folder: Path) -> str:
    """Where in a model's folder its weights and tokenizer are."""
    return _STATIC if (folder / _STATIC).is_dir() else ""


def _facts_key(digest: str) -> dict[str, Any]:
    return {"model": digest, "facts": _FACTS, "transformers": library_version("transformers")}


def _download(name: str, revision: str | None = None) -> Path:
    for weights in _WEIGHT_FILES:
        folder = _snapshot(name, revision, [*_SETUP_FILES, weights, f"{_STATIC}/*", _ROUTER, RECORD])
        if any((folder / _subfolder(folder)).glob(weights)):
            break
        revision = folder.name
    return folder


def _snapshot(name: str, revision: str | None, patterns: list[str]) -> Path:
    fetch = partial(huggingface_hub.snapshot_download, name, revision=revision, allow_patterns=patterns)
    with huggingface_hub.utils.disable_progress_bars():
        try:
            return Path(fetch())
        except Exception as error:  # such as a proxy's refusal, after which the library ignores its cache
            with suppress(OSError, HFValidationError):
                return Path(fetch(local_files_only=True))
            if isinstance(error, GatedRepoError):
                raise InputError(
                    f"The model '{name}' is gated. Accept its terms on the Hugging Face hub, and set HF_TOKEN "
                    "on every node."
                ) from None
            if isinstance(error, RepositoryNotFoundError):
                raise InputError(
                    f"The model '{name}' is not a folder, and the Hugging Face hub does not show it. "
                    "Check --model, or set HF_TOKEN if it is private."
                ) from None
            raise InputError(
                f"The model '{name}' is not a folder, and could not be fetched from the Hugging Face hub "
                f"({type(error).__name__}). Check --model and any proxy; without a network, give a model folder."
            ) from None


def _copies() -> Path:
    folder = Path(huggingface_hub.constants.HF_ASSETS_CACHE, "longnote")
    Location.parse(folder).make_folder()  # for its owner only, as a model may have been trained on notes
    return folder


def _fetch(remote: Location) -> Path:
    """Copy a model to this node's cache, under its digest, so that a changed one is never taken for it."""
    names = [name for name in remote.files() if name.rpartition("/")[0] in ("", _STATIC)]
    weights = [pattern for pattern in _WEIGHT_FILES if any(fnmatchcase(name, pattern) for name in names)]
    with tempfile.TemporaryDirectory(prefix=".", dir=_copies()) as scratch:
        draft = Path(scratch, "model")
        for name in names:
            if any(
                fnmatchcase(name, pattern)
                for pattern in [*_SETUP_FILES, *weights[:1], f"{_STATIC}/*", _ROUTER]
            ):
                download(remote / name, draft / name)
        copy = _copies() / _digest(draft, str(remote))
        with suppress(OSError):  # another worker of this node was first
            draft.rename(copy)
    return copy


def _digest(folder: Path, name: str) -> str:
    folder = folder / _subfolder(folder)
    weights = next((pattern for pattern in _WEIGHT_FILES if any(folder.glob(pattern))), None)
    if weights is None and (folder / _ROUTER).exists():
        raise InputError(
            f"The model '{name}' is a Router, with one model for queries and another for documents, which "
            "longnote does not run. Give another --model."
        )
    if weights is None:
        raise InputError(
            f"The model '{name}' has no weights. Give a folder written by save_pretrained. "
            "If `erase` deleted them, train the model again."
        )
    digest = hashlib.sha256()
    for path in sorted({path for pattern in [*_SETUP_FILES, weights] for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
