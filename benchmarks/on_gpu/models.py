"""Random models of the published sizes, and text for them. All share one vocabulary of made-up words."""

import tempfile
from contextlib import suppress
from functools import cache
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch

# By name, so that they are imported once, before the sections fork.
from transformers import BertModel, BertTokenizer, ModernBertModel, Qwen3Model, XLNetModel

from longnote.encoders.models.quiet import quiet_transformers
from on_gpu.sections import Bench

_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_SPECIAL_IDS = {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
_CLASSES = {
    "bert": BertModel,
    "minilm": BertModel,
    "modernbert": ModernBertModel,
    "qwen3": Qwen3Model,
    "xlnet": XLNetModel,
}
# Where they differ from the class's defaults, which are the base model's.
_SIZES = {
    "minilm": {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
    "qwen3": {  # Qwen3-Embedding-0.6B
        "hidden_size": 1024,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "intermediate_size": 3072,
    },
    "xlnet": {"d_model": 768, "n_layer": 12, "n_head": 12, "d_inner": 3072},
}
_TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
_TINY_SIZES = {
    "qwen3": _TINY | {"num_key_value_heads": 1, "head_dim": 16},
    "xlnet": {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64},
}
_WINDOWS = {"bert": 512, "minilm": 256, "modernbert": 4096, "qwen3": 4096, "xlnet": 512}


def window_of(bench: Bench, name: str) -> int:
    return 32 if bench.is_tiny else _WINDOWS[name]


@cache
def words(bench: Bench) -> list[str]:
    syllables = map("".join, product("bdfgklmnprstvz", "aeiou"))
    return list(map("".join, islice(product(syllables, repeat=3), 300 if bench.is_tiny else 30_517)))


@cache
def tokenizer_of(bench: Bench) -> BertTokenizer:
    return BertTokenizer(vocab={word: number for number, word in enumerate(_SPECIAL + words(bench))})


def config_of(bench: Bench, name: str):
    size = _TINY_SIZES.get(name, _TINY) if bench.is_tiny else _SIZES.get(name, {})
    ids = _SPECIAL_IDS if name == "modernbert" else {}
    vocabulary = len(_SPECIAL) + len(words(bench))
    return _CLASSES[name].config_class(vocab_size=vocabulary, pad_token_id=0, **size, **ids)


@quiet_transformers()
def folder_of(bench: Bench, name: str) -> Path:
    """The model's folder, which the first section to ask for it writes."""
    if not (folder := bench.models / name).exists():
        draft = Path(tempfile.mkdtemp(dir=bench.models))
        torch.manual_seed(0)
        with torch.device(bench.device):  # where random numbers are quickest
            model = _CLASSES[name](config_of(bench, name))
        model.cpu().save_pretrained(draft)
        tokenizer_of(bench).save_pretrained(draft)
        with suppress(OSError):  # another worker was first
            draft.rename(folder)
    return folder


def random_tokens(bench: Bench, lengths) -> list[np.ndarray]:
    """Ids of words whose frequencies follow Zipf's law. Each length counts two special tokens, which are left out."""
    sizes = np.asarray(lengths) - 2
    weights = 1 / np.arange(1, len(words(bench)) + 1)
    drawn = np.random.default_rng(0).choice(len(weights), sizes.sum(), p=weights / weights.sum())
    return np.split(drawn + len(_SPECIAL), sizes.cumsum()[:-1])


def random_segments(bench: Bench, lengths) -> list[tuple[int, ...]]:
    return [tuple(ids.tolist()) for ids in random_tokens(bench, lengths)]


def random_texts(bench: Bench, lengths) -> list[str]:
    vocabulary = _SPECIAL + words(bench)
    return [" ".join(map(vocabulary.__getitem__, ids)) for ids in random_segments(bench, lengths)]


def workloads(bench: Bench, name: str, tokens: int) -> dict[str, np.ndarray]:
    """The lengths of two kinds of text, with about this many tokens in each."""
    window = min(window_of(bench, name), 512)
    sentences = np.random.default_rng(0).lognormal(3.3, 0.6, tokens // 32).clip(4, window).astype(int)
    return {"full windows": np.full(tokens // window, window), "sentences": sentences}
