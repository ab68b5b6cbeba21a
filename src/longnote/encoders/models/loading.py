"""Load a Hugging Face model from a folder, check it, and find out what kind of model it is."""

import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from longnote.encoders.inference.forward import token_states
from longnote.encoders.inference.packed import can_pack
from longnote.encoders.inputs.batching import Template
from longnote.encoders.models.quiet import quiet_transformers
from longnote.errors import InputError

_AS_SAVED = "auto"
_CASED_SHARE = 0.02  # of a vocabulary's words that hold a capital. An uncased one has none


def refuse_own_code(folder: Path, name: str) -> None:
    """Refuse a model that needs code of its own, since a stock architecture would load it and be wrong."""
    config = _read_json(folder / "config.json")
    classes = config.get("auto_map") or {}
    if "AutoModel" not in classes:
        return
    # A port has the model's own type and class of configuration. Changed BERTs often keep BERT's.
    family = config.get("model_type", "")
    ported = transformers.models.auto.configuration_auto.CONFIG_MAPPING_NAMES.get(family, "?")
    if family == "bert" or not classes.get("AutoConfig", "").endswith(f".{ported}"):
        raise InputError(
            f"The model '{name}' comes with code of its own, which longnote never runs, and transformers has no "
            "port of it. Give another --model."
        )


def inspect_model(folder: Path, name: str) -> dict[str, Any]:
    """Check the model, and return the facts that a `Checkpoint` holds.

    Its weights are mapped from their files in the type that they have there, so they take no memory.
    """
    tokenizer, model = _load_checked(folder, name)
    template = Template.of(tokenizer)
    layers = sum(weights.numel() for key, weights in model.named_parameters() if "embed" not in key)
    return {
        "family": model.config.model_type,
        "width": model.config.get_text_config().hidden_size,
        "vocabulary": model.get_input_embeddings().num_embeddings,
        "token_limit": _token_limit(tokenizer, model),
        "special_tokens": tokenizer.num_special_tokens_to_add(),
        "has_global_attention": "global_attention_mask" in inspect.signature(model.forward).parameters,
        "flops_per_token": 2 * layers,
        "is_packable": can_pack(model, template),
        "is_decoder": _reads_only_backwards(model, template, name),
        "keeps_case": _would_lose_case(tokenizer, folder),
    }


@quiet_transformers()
def load_tokenizer(folder: Path, token_types: bool, keeps_case: bool) -> Any:
    """Load a tokenizer. With `token_types` it gives those unasked, as XLNet's does not by itself."""
    cased = {"do_lower_case": False} if keeps_case else {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, **cased)
    if token_types:
        tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    return tokenizer


def load_model(folder: Path, dtype: torch.dtype | str | None) -> Any:
    """Load a model in evaluation mode, by default in float32. In `auto`, its files are only mapped."""
    return _load(folder, dtype or torch.float32)[0]


@quiet_transformers()  # `_load_checked` turns what matters in the loading report into errors
def _load(folder: Path, dtype: torch.dtype | str) -> tuple[Any, dict[str, Any]]:
    model, report = transformers.AutoModel.from_pretrained(
        folder, dtype=dtype, output_loading_info=True, ignore_mismatched_sizes=True, trust_remote_code=False
    )
    for weights in model.parameters():  # XLNet's attention stays in float32 whatever is asked for
        weights.data = weights.data.to(model.dtype if dtype == _AS_SAVED else dtype)
    return model.eval(), report


@quiet_transformers()
def _load_checked(folder: Path, name: str) -> tuple[Any, Any]:
    try:
        model, report = _load(folder, _AS_SAVED)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The model '{name}' does not load: {cause} Give a complete encoder as --model."
        ) from None
    # By its inputs, since the configuration of a T5 that was saved without its decoder does not say.
    if "decoder_input_ids" in inspect.signature(model.forward).parameters:
        raise InputError(
            f"The model '{name}' is an encoder-decoder, or half of one, which longnote does not run. "
            "Give an encoder, such as BERT, as --model."
        )
    if faulty := _faulty_weights(model, report):
        raise InputError(
            f"The model '{name}' has {len(faulty)} weights that are missing or do not fit its config.json, "
            f"such as {faulty[0]}. Save or download it again."
        )
    try:
        table = model.get_input_embeddings().num_embeddings
    except (NotImplementedError, AttributeError):
        raise _not_for_text(name) from None
    # Special tokens beyond the table are harmless: camembert-base's tokenizer gains one when it loads.
    special = set(tokenizer.all_special_ids)
    special |= {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    if len(tokenizer) <= len(special) or not special.issuperset(range(table, len(tokenizer))):
        raise InputError(
            f"The tokenizer of '{name}' is missing or does not fit its weights. Save both together."
        )
    return tokenizer, model


def _not_for_text(name: str) -> InputError:
    return InputError(f"The model '{name}' does not run on text alone. Give a text encoder as --model.")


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
    # XLNet, which has no limit, says -1.
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", -1)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa and its kin count positions from after the padding id
    # A tokenizer that does not know its limit says 1e30.
    return min(
        (limit for limit in (positions, tokenizer.model_max_length) if 0 < limit < 10**9), default=None
    )


def _would_lose_case(tokenizer: Any, folder: Path) -> bool:
    """transformers lower-cases the text of a BERT whose files do not say otherwise, such as BioBERT."""
    is_stated = "do_lower_case" in _read_json(folder / "tokenizer_config.json")
    if is_stated or not getattr(tokenizer, "do_lower_case", False):
        return False
    words = [token for token in tokenizer.get_vocab() if token.isalpha()]
    return sum(word != word.lower() for word in words) > _CASED_SHARE * len(words)


def _read_json(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):  # loading the model says what is wrong with it
        return dict(json.loads(file.read_bytes()))
    return {}


@torch.inference_mode()
@quiet_transformers()
def _reads_only_backwards(model: Any, template: Template, name: str) -> bool:
    """By trial, since EmbeddingGemma and others are built as decoders and yet attend both ways."""
    first = model.get_input_embeddings().num_embeddings // 2
    other = model.get_input_embeddings().num_embeddings // 3
    try:
        states = [token_states(model, template.batch([(first, second)]))[0] for second in (first, other)]
    except (ValueError, TypeError, AttributeError):
        raise _not_for_text(name) from None
    place = len(template.before)
    return torch.allclose(states[0][place], states[1][place], rtol=1e-6, atol=1e-7)
