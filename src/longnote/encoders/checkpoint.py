"""Find a Hugging Face model, check it, and load it."""

import hashlib
import inspect
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError

from longnote.encoders.batching import Template
from longnote.encoders.packed import can_pack
from longnote.encoders.quiet import quiet_transformers
from longnote.errors import InputError
from longnote.io.copies import download
from longnote.io.storage import Location, is_remote

RECORD = "longnote.json"  # of the patients that a model saw. It changes no vector, so it is in no digest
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


@dataclass(frozen=True)
class Checkpoint:
    """One exact version of a model. The driver resolves it once, and every worker loads that version."""

    name: str  # a hub id, an absolute path, or a URI without its credentials
    revision: str | None  # the hub's commit
    digest: str  # of the weights, configuration and tokenizer
    width: int
    token_limit: int | None
    special_tokens: int
    has_global_attention: bool
    flops_per_token: int
    is_packable: bool
    remote: Location | None = field(default=None, compare=False)  # the folder, if in an object store

    @classmethod
    def resolve(cls, name: str) -> Self:
        """Find the model that a hub id, folder or URI names, check that it loads, and pin its version."""
        remote = Location.parse(name) if is_remote(name) else None
        if remote is not None:
            name, revision, folder = str(remote), None, _fetch(remote)
        elif Path(name := name.removeprefix("file://")).expanduser().is_dir():
            folder = Path(name).expanduser().resolve()
            name, revision = str(folder), None
        else:
            folder = _download(name)
            revision = folder.name
        digest = _digest(folder, name)
        tokenizer, model = _load_checked(folder, name)
        layers = sum(weights.numel() for key, weights in model.named_parameters() if "embed" not in key)
        return cls(
            name=name,
            revision=revision,
            digest=digest,
            width=model.config.hidden_size,
            token_limit=_token_limit(tokenizer, model),
            special_tokens=tokenizer.num_special_tokens_to_add(),
            has_global_attention="global_attention_mask" in inspect.signature(model.forward).parameters,
            flops_per_token=2 * layers,
            is_packable=can_pack(model, Template.of(tokenizer)),
            remote=remote,
        )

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

    @quiet_transformers()
    def load_tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.folder())

    def load_model(self, dtype: torch.dtype = torch.float32) -> Any:
        """Load the model in evaluation mode, and refuse a folder whose content has changed."""
        if self.revision is None and _digest(self.folder(), self.name) != self.digest:
            raise InputError(
                f"The model folder {self.name} differs between nodes, or changed during the run. Run again."
            )
        return _load(self.folder(), dtype)[0]


def _download(name: str, revision: str | None = None) -> Path:
    try:
        for weights in _WEIGHT_FILES:
            with huggingface_hub.utils.disable_progress_bars():
                patterns = [*_SETUP_FILES, weights, RECORD]
                folder = Path(
                    huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=patterns)
                )
            if any(folder.glob(weights)):
                break
            revision = folder.name
    except (OSError, HFValidationError) as error:
        raise InputError(
            f"The model '{name}' is not a folder, and could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check --model; without a network, give a model folder."
        ) from None
    return folder


def _copies() -> Path:
    folder = Path(huggingface_hub.constants.HF_ASSETS_CACHE, "longnote")
    Location.parse(folder).make_folder()  # for its owner only, as a model may have been trained on notes
    return folder


def _fetch(remote: Location) -> Path:
    """Copy a model to this node's cache, under its digest, so that a changed one is never taken for it."""
    names = [name for name in remote.files() if "/" not in name]
    weights = [pattern for pattern in _WEIGHT_FILES if any(fnmatchcase(name, pattern) for name in names)]
    with tempfile.TemporaryDirectory(prefix=".", dir=_copies()) as scratch:
        draft = Path(scratch, "model")
        for name in names:
            if any(fnmatchcase(name, pattern) for pattern in [*_SETUP_FILES, *weights[:1]]):
                download(remote / name, draft / name)
        copy = _copies() / _digest(draft, str(remote))
        with suppress(OSError):  # another worker of this node was first
            draft.rename(copy)
    return copy


def _digest(folder: Path, name: str) -> str:
    weights = next((pattern for pattern in _WEIGHT_FILES if any(folder.glob(pattern))), None)
    if weights is None:
        raise InputError(f"The model '{name}' has no weights. Give a folder written by save_pretrained.")
    digest = hashlib.sha256()
    for path in sorted({path for pattern in [*_SETUP_FILES, weights] for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@quiet_transformers()  # `_load_checked` turns what matters in the loading report into errors
def _load(folder: Path, dtype: torch.dtype) -> tuple[Any, dict[str, Any]]:
    model, report = transformers.AutoModel.from_pretrained(
        folder, dtype=dtype, output_loading_info=True, ignore_mismatched_sizes=True, trust_remote_code=False
    )
    for weights in model.parameters():  # XLNet's attention stays in float32 whatever is asked for
        weights.data = weights.data.to(dtype)
    return model.eval(), report


@quiet_transformers()
def _load_checked(folder: Path, name: str) -> tuple[Any, Any]:
    try:
        model, report = _load(folder, torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The model '{name}' does not load: {cause} Give a complete encoder as --model."
        ) from None
    if model.config.is_encoder_decoder:
        raise InputError(
            f"The model '{name}' is an encoder-decoder. Give an encoder, such as BERT, as --model."
        )
    if faulty := _faulty_weights(model, report):
        raise InputError(
            f"The model '{name}' has {len(faulty)} weights that are missing or do not fit its config.json, "
            f"such as {faulty[0]}. Save or download it again."
        )
    known = len(tokenizer)
    if known <= len(tokenizer.all_special_ids) or known > model.get_input_embeddings().num_embeddings:
        raise InputError(
            f"The tokenizer of '{name}' is missing or does not fit its weights. Save both together."
        )
    return tokenizer, model


def _faulty_weights(model: Any, report: dict[str, Any]) -> list[str]:
    """Task heads may be left over and the pooler absent, since neither touches the token states."""
    parts = {name for name, _ in model.named_children()}
    left_over = [key.removeprefix(f"{model.base_model_prefix}.") for key in report["unexpected_keys"]]
    keys = [
        *report["missing_keys"],
        *(mismatch[0] for mismatch in report["mismatched_keys"]),
        *(key for key in left_over if key.partition(".")[0] in parts and key.endswith("weight")),
    ]
    return sorted(key for key in keys if not key.startswith("pooler."))


def _token_limit(tokenizer: Any, model: Any) -> int | None:
    positions = getattr(model.config, "max_position_embeddings", -1)  # XLNet, which has no limit, says -1
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa and its kin count positions from after the padding id
    # A tokenizer that does not know its limit says 1e30.
    return min(
        (limit for limit in (positions, tokenizer.model_max_length) if 0 < limit < 10**9), default=None
    )
