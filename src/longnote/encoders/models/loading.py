"""Load a Hugging Face model from a folder, check it, and find out what kind of model it is."""

import inspect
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


def inspect_model(folder: Path, name: str) -> dict[str, Any]:
    """Load and check the model, and return the facts that a `Checkpoint` holds."""
    tokenizer, model = _load_checked(folder, name)
    template = Template.of(tokenizer)
    layers = sum(weights.numel() for key, weights in model.named_parameters() if "embed" not in key)
    return {
        "family": model.config.model_type,
        "width": model.config.hidden_size,
        "vocabulary": model.get_input_embeddings().num_embeddings,
        "token_limit": _token_limit(tokenizer, model),
        "special_tokens": tokenizer.num_special_tokens_to_add(),
        "has_global_attention": "global_attention_mask" in inspect.signature(model.forward).parameters,
        "flops_per_token": 2 * layers,
        "is_packable": can_pack(model, template),
        "is_decoder": _reads_only_backwards(model, template),
    }


@quiet_transformers()
def load_tokenizer(folder: Path, token_types: bool) -> Any:
    """Load a tokenizer. With `token_types` it gives those unasked, as XLNet's does not by itself."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if token_types:
        tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    return tokenizer


def load_model(folder: Path, dtype: torch.dtype | None) -> Any:
    """Load a model in evaluation mode, by default in float32."""
    return _load(folder, dtype or torch.float32)[0]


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
    # Special tokens beyond the table are harmless: camembert-base's tokenizer gains one when it loads.
    special, table = set(tokenizer.all_special_ids), model.get_input_embeddings().num_embeddings
    special |= {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    if len(tokenizer) <= len(special) or not special.issuperset(range(table, len(tokenizer))):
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


@torch.inference_mode()
@quiet_transformers()
def _reads_only_backwards(model: Any, template: Template) -> bool:
    """By trial, since EmbeddingGemma and others are built as decoders and yet attend both ways."""
    first, other = (
        model.get_input_embeddings().num_embeddings // 2,
        model.get_input_embeddings().num_embeddings // 3,
    )
    states = token_states(model, template.batch([(first, first), (first, other)]))[:, len(template.before)]
    return torch.allclose(states[0], states[1], rtol=1e-6, atol=1e-7)
