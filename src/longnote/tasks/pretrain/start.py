"""The model that pretraining starts from: a given one under its language head, or a new one."""

from collections.abc import Iterable
from typing import Any

import torch
import transformers

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.errors import InputError
from longnote.tasks.pretrain.objectives import LanguageModel, MaskedModel, PermutationModel
from longnote.tasks.pretrain.settings import ScratchSettings


def objective_of(checkpoint: Checkpoint) -> str:
    """The objective that a model is pretrained with: "permutation" for XLNet, or "masked"."""
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder())
    if config.model_type == "xlnet":
        return "permutation"
    if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        raise InputError(
            f"The model '{checkpoint.name}' is neither an XLNet nor a masked language model. Give one as --model."
        )
    return "masked"


def load_language_model(checkpoint: Checkpoint, seed: int) -> LanguageModel:
    """Load a model with its language head. An encoder that was published without one gets a new one."""
    torch.manual_seed(seed)
    folder, tokenizer = checkpoint.folder(), checkpoint.load_tokenizer()
    if objective_of(checkpoint) == "permutation":
        return PermutationModel(
            transformers.XLNetLMHeadModel.from_pretrained(folder, dtype=torch.float32), tokenizer
        )
    return MaskedModel(
        transformers.AutoModelForMaskedLM.from_pretrained(folder, dtype=torch.float32), tokenizer
    )


def new_model(settings: ScratchSettings, texts: Iterable[str], length: int, seed: int) -> tuple[Any, Any]:
    """Make a model of random weights, and train a lower-case tokenizer of its family's kind on the texts."""
    is_xlnet = settings.from_scratch == "xlnet"
    blank = (transformers.XLNetTokenizer if is_xlnet else transformers.BertTokenizer)(do_lower_case=True)
    tokenizer = blank.train_new_from_iterator(texts, settings.vocabulary, show_progress=False)
    tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # XLNet's leaves one out
    known = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    torch.manual_seed(seed)
    if is_xlnet:
        size = {"d_model": settings.width, "n_layer": settings.layers, "n_head": settings.heads}
        config = transformers.XLNetConfig(d_inner=4 * settings.width, **size, **known)
        return transformers.XLNetLMHeadModel(config), tokenizer
    config = transformers.BertConfig(
        hidden_size=settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        intermediate_size=4 * settings.width,
        max_position_embeddings=length,
        **known,
    )
    return transformers.BertForMaskedLM(config), tokenizer
