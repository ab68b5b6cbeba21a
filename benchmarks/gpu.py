"""Check and time the encoder on a GPU, beside sentence-transformers if that is installed.

    PYTHONPATH=src python benchmarks/gpu.py [--model M] [--precision bf16]

It needs torch, transformers, numpy and pyarrow, and no Ray. It fails if a vector strays from fp32's, or if a
batch makes the host wait. The text is random words, so no note has to leave its machine.
"""

import argparse
import importlib.util
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import transformers

from longnote.encoders.inference.attention import has_flash_attention
from longnote.encoders.inference.cache import SegmentCache
from longnote.encoders.inference.forward import DTYPES, SegmentEncoder, pool_notes
from longnote.encoders.inputs.tokens import tokenizing

_LEAST_COSINE = 0.999
_PEER_BATCH_SIZES = (32, 128, 512)
_CHECKED, _CACHE_BYTES = 64, 512 * 10**6


def random_texts(tokenizer, lengths: np.ndarray) -> list[str]:
    """Each has that many tokens with its special ones, as every word is one token."""
    words = [
        word for word in map(tokenizer.decode, range(len(tokenizer))) if word.isascii() and word.isalpha()
    ]
    ids = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    words = np.array([word for word, found in zip(words, ids, strict=True) if len(found) == 1])
    rng, special = np.random.default_rng(0), tokenizer.num_special_tokens_to_add()
    return [" " + " ".join(rng.choice(words, length - special)) for length in lengths]


@torch.inference_mode()
def least_cosine(found: np.ndarray, exact_model, tokenizer, texts: list[str]) -> float:
    """Against the library's own fp32 forward pass, a text at a time."""
    cosines = []
    for views, text in zip(found, texts, strict=True):
        states = exact_model(**tokenizer(text, return_tensors="pt").to(exact_model.device))[0][0].cpu()
        exact = torch.stack([states.mean(0), states.amax(0), states[0]])
        cosines.append(torch.cosine_similarity(torch.from_numpy(views), exact).min())
    return float(min(cosines))


def as_notes(encoder: SegmentEncoder, segments: list, cache: SegmentCache | None = None) -> np.ndarray:
    """What a worker does with a shard, for notes of eight segments each."""
    views, _ = (cache or SegmentCache(encoder, _CACHE_BYTES))(segments)
    return pool_notes(views, np.arange(len(segments)), np.arange(0, len(segments), 8))


def check_cache_and_pooling(encoder: SegmentEncoder, segments: list) -> None:
    segments, cache = list(dict.fromkeys(segments))[:8], SegmentCache(encoder, _CACHE_BYTES)
    views = encoder(segments)
    expected = np.concatenate([views.mean(0), views.max(0)])
    for _ in ("encoded", "from the cache"):
        np.testing.assert_allclose(as_notes(encoder, segments, cache)[0], expected, atol=1e-4)


def check_no_waiting(encoder: SegmentEncoder, segments: list) -> None:
    if encoder.device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
        encoder.launch(segments)
        torch.cuda.set_sync_debug_mode("default")


def rates(contenders: dict[str, Callable[[], object]], tokens: int, rounds: int) -> dict[str, float]:
    """The median tokens a second, in turns, after a round to warm up. Each contender ends on the host."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    return {name: tokens / np.median(taken[1:]) for name, taken in seconds.items()}


def peers(options: argparse.Namespace) -> dict[str, Callable]:
    if importlib.util.find_spec("sentence_transformers") is None:
        print("sentence-transformers is not installed, so longnote runs alone.")
        return {}
    from sentence_transformers import SentenceTransformer

    default, half = (SentenceTransformer(options.model, device=options.device) for _ in range(2))
    half.to(DTYPES[options.precision])
    default.max_seq_length = half.max_seq_length = 512
    return {"sentence-transformers, defaults": default.encode} | {
        f"sentence-transformers, {options.precision}, batch {size}": partial(half.encode, batch_size=size)
        for size in _PEER_BATCH_SIZES
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="BERT or one of its kin")
    parser.add_argument("--precision", choices=DTYPES, default="fp16")
    parser.add_argument("--device", default="cuda", help="cpu tries the script itself")
    parser.add_argument("--tokens", type=int, default=1_000_000, help="in each turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--token-budget", type=int)
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    return options


def main() -> None:
    options = parse_options()
    dtype, tokenizer = DTYPES[options.precision], transformers.AutoTokenizer.from_pretrained(options.model)
    exact, model = (
        transformers.AutoModel.from_pretrained(options.model, dtype=each).to(options.device).eval()
        for each in (torch.float32, dtype)
    )
    encoder = SegmentEncoder(model, tokenizer, token_budget=options.token_budget)
    flash = has_flash_attention(
        model.device, dtype, model.config.hidden_size // model.config.num_attention_heads
    )
    card = torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else "CPU"
    print(
        f"{options.model} in {options.precision} on {card}, {'with' if flash else 'without'} FlashAttention"
    )
    others = peers(options)

    def segments_of(texts: list[str]) -> list:
        return [tuple(ids) for ids in tokenizing(tokenizer)(texts)]  # with no word known from a turn before

    sentences = (
        np.random.default_rng(0).lognormal(3.3, 0.6, max(options.tokens // 32, 1)).clip(4, 512).astype(int)
    )
    for name, lengths in {
        "512 tokens": np.full(max(options.tokens // 512, 1), 512),
        "sentences": sentences,
    }.items():
        texts = random_texts(tokenizer, lengths)
        segments = segments_of(texts)
        cosine = least_cosine(encoder(segments)[:_CHECKED], exact, tokenizer, texts[:_CHECKED])
        if not cosine >= (0.99 if options.precision == "bf16" else _LEAST_COSINE):
            sys.exit(f"Wrong vectors on {name}: the least cosine to fp32 is {cosine:.5f}.")
        check_cache_and_pooling(encoder, segments)
        check_no_waiting(encoder, segments)
        contenders = {
            "longnote, from token ids": partial(as_notes, encoder, segments),
            "longnote, from text, by one worker": lambda texts=texts: as_notes(encoder, segments_of(texts)),
        } | {peer: partial(encode, texts) for peer, encode in others.items()}
        print(f"\n| {name}; least cosine {cosine:.5f} | Tokens/s |\n|---|---|")
        for contender, rate in rates(contenders, int(lengths.sum()), options.rounds).items():
            print(f"| {contender} | {rate:,.0f} |")


if __name__ == "__main__":
    main()
