"""Read the recipe that a sentence-transformers model is published with. `head.py` computes it."""

import hashlib
import json
import logging
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Self

from longnote.encoders.models.checkpoint import MODULES, Checkpoint
from longnote.encoders.models.prompts import unlisted_prompts
from longnote.errors import InputError, list_labels
from longnote.io.storage import Location

log = logging.getLogger(__name__)

# Each pooling, by the switch that older models have for it. This is also their order in a vector.
_POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_PROMPTS_FILE = "config_sentence_transformers.json"
_NOT_FINGERPRINTED = ("files", "token_limit", "query_prompt")  # the digests, the window and the prompt decide


@dataclass(frozen=True)
class Dense:
    """A dense layer after the pooling."""

    weights: str  # the name of their file
    activation: str  # the name of a class of torch.nn
    digest: str


@dataclass(frozen=True)
class NativeRecipe:
    """How a model's makers turn a text into one vector: prompt, pooling, dense layers and normalising."""

    poolings: tuple[str, ...]
    width: int  # of the final vector
    steps: tuple[Dense | None, ...] = ()  # None normalises
    prompt: str = ""
    pools_prompt: bool = True
    is_lower_case: bool = False
    token_limit: int | None = None
    files: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)  # all that was read
    query_prompt: str = ""

    @classmethod
    def of(cls, checkpoint: Checkpoint, prompt: str | None = None) -> Self:
        """Read a model's recipe. `prompt` takes the place of its own prompt for documents."""
        folder = checkpoint.recipe_folder()
        try:
            recipe = cls._read(folder, checkpoint)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"The sentence-transformers files of '{checkpoint.name}' are incomplete or damaged. "
                "Copy or download the whole model again."
            ) from None
        return recipe if prompt is None else replace(recipe, prompt=prompt)

    def describe(self) -> dict[str, Any]:
        """What the store fingerprints."""
        return {name: value for name, value in asdict(self).items() if name not in _NOT_FINGERPRINTED}

    def save(self, folder: Location) -> None:
        """Write the recipe's files beside a copy of the model."""
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def _read(cls, folder: Location, checkpoint: Checkpoint) -> Self:
        files: dict[str, bytes] = {}

        def content(name: str) -> bytes:
            if ".." in name.split("/"):
                raise ValueError
            return files.setdefault(name, (folder / name).read_bytes())

        def optional(name: str) -> Any:
            return json.loads(content(name)) if (folder / name).exists() else {}

        def refuse_unless(is_known: object, what: str) -> None:
            if not is_known:
                raise InputError(
                    f"The recipe of '{checkpoint.name}' has {what}, which --encoder native does not compute. "
                    "Choose another --model or --encoder."
                )

        model = optional(_PROMPTS_FILE)
        prompts = {name: text for name, text in (model.get("prompts") or {}).items() if text}
        if unlisted := unlisted_prompts(checkpoint.name):
            prompts = unlisted | prompts
            # A copy of the model may have any name, so its files list them.
            files[_PROMPTS_FILE] = json.dumps(model | {"prompts": prompts}, indent=2).encode()
        prompted = partial(
            cls, prompt=prompts.get("document", ""), query_prompt=prompts.get("query", ""), files=files
        )
        if not (folder / MODULES).exists():
            if checkpoint.is_static:  # an early model2vec
                normalising = (None,) if optional("config.json").get("normalize") else ()
                return prompted(("mean",), checkpoint.width, normalising)
            mode = "lasttoken" if checkpoint.is_decoder else "mean"
            log.warning(
                "%s has no recipe of its own, so it is pooled by %s, as sentence-transformers would pool it.",
                checkpoint.name,
                mode,
            )
            return prompted((mode,), checkpoint.width)

        modules = json.loads(content(MODULES))
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        first = ["StaticEmbedding"] if checkpoint.is_static else ["Transformer", "Pooling"]
        is_usual = kinds[: len(first)] == first and set(kinds[len(first) :]) <= {"Dense", "Normalize"}
        is_custom = not all(module["type"].startswith("sentence_transformers.") for module in modules)
        refuse_unless(
            is_usual and not is_custom, f"the modules {list_labels(module['type'] for module in modules)}"
        )
        text = optional("sentence_bert_config.json")
        refuse_unless("message" not in text.get("modality_config", {}), "a chat template")

        pooling = {} if checkpoint.is_static else json.loads(content(f"{modules[1]['path']}/config.json"))
        modes = pooling.get("pooling_mode") or [mode for key, mode in _POOLINGS.items() if pooling.get(key)]
        poolings = (modes,) if isinstance(modes, str) else tuple(modes) or ("mean",)
        refuse_unless(set(poolings) <= set(_POOLINGS.values()), f"the pooling {list_labels(poolings)}")
        width, steps = len(poolings) * checkpoint.width, list[Dense | None]()
        for kind, module in zip(kinds[len(first) :], modules[len(first) :], strict=True):
            if kind == "Normalize":
                steps.append(None)
                continue
            dense, weights = (
                json.loads(content(f"{module['path']}/config.json")),
                f"{module['path']}/model.safetensors",
            )
            weights = weights if (folder / weights).exists() else f"{module['path']}/pytorch_model.bin"
            package, _, activation = dense["activation_function"].rpartition(".")
            refuse_unless(
                package.startswith("torch.nn") and not dense.get("use_residual"), "an unusual dense layer"
            )
            steps.append(Dense(weights, activation, hashlib.sha256(content(weights)).hexdigest()))
            width = dense["out_features"]
        return prompted(
            poolings,
            min(width, model.get("truncate_dim") or width),
            tuple(steps),
            pools_prompt=pooling.get("include_prompt", True),
            is_lower_case=text.get("do_lower_case", False),
            token_limit=text.get("document_length") or text.get("max_seq_length"),
        )
