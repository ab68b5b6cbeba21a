"""Time the encoder beside sentence-transformers, and beside this CPU's matrix-multiply limit.

    python benchmarks/encoder.py NOTES.parquet [--model M] [--notes 40] [--rounds 5]

Every contender gets the same distinct sentences as text, so tokenising is timed too. A machine's speed
drifts, so they take turns, the limit is measured just before and after each turn, and every ratio is the
median over the rounds.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pyarrow.parquet as pq
import torch
from sentence_transformers import SentenceTransformer

from longnote.encoders.catalog import BERT, ENCODERS
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.encoders.sentences import split_sentences
from longnote.encoders.settings import EncodingSettings
from longnote.schema import Floats, Indices

PRODUCT = (4096, 768, 3072)
DEFAULTS = "sentence-transformers, defaults"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def matmul_flops_per_second(repeats: int = 10) -> float:
    rows, inner, columns = PRODUCT
    left, right, result = torch.randn(rows, inner), torch.randn(inner, columns), torch.empty(rows, columns)
    torch.mm(left, right, out=result)  # touches the result's pages
    taken = seconds(lambda: [torch.mm(left, right, out=result) for _ in range(repeats)])
    return 2 * rows * inner * columns * repeats / taken


def model_flops(checkpoint: Checkpoint, lengths: Indices) -> float:
    """The products of the linear layers and of attention, on real tokens only."""
    config = checkpoint.load_model().config
    width, inner = config.hidden_size, config.intermediate_size
    linear = 2 * (4 * width * width + 2 * width * inner) * lengths.sum()
    return float(config.num_hidden_layers * (linear + 4 * width * (lengths**2).sum()))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("notes_file", help="a Parquet file with a `text` column")
    parser.add_argument("--model", default=BERT)
    parser.add_argument(
        "--notes", type=int, default=40, help="how many to sample; 40 is about a shard of BERT-base"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--token-budget", type=int)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    torch.set_num_threads(options.threads)
    checkpoint = Checkpoint.resolve(options.model)
    recipe = Recipe.of(ENCODERS["bert_te_sliding"], checkpoint, EncodingSettings())
    ours = NoteEncoder(recipe, token_budget=options.token_budget)
    peer = SentenceTransformer(options.model, device="cpu")
    peer.max_seq_length = recipe.window

    texts = pq.read_table(options.notes_file, columns=["text"])["text"].to_pylist()
    sample = np.random.default_rng(0).choice(len(texts), options.notes, replace=False)
    found = list(dict.fromkeys(sentence for index in sample for sentence in split_sentences(texts[index])))
    lengths = ours.encoder.template.lengths([tuple(ids) for ids in ours.segmenter.tokenize(found)])
    # The peer cannot slide a window, so neither gets the few sentences that need one.
    sentences = [sentence for sentence, length in zip(found, lengths, strict=True) if length <= recipe.window]
    lengths = lengths[lengths <= recipe.window]

    def encode(batch: list[str]) -> Floats:
        return ours.encoder([tuple(ids) for ids in ours.segmenter.tokenize(batch)])

    mine, theirs = encode(sentences[:64])[:, 0], peer.encode(sentences[:64])
    cosine = torch.cosine_similarity(torch.from_numpy(mine), torch.from_numpy(theirs)).min()
    contenders = {
        "longnote": lambda: encode(sentences),
        DEFAULTS: lambda: peer.encode(sentences),
        "sentence-transformers, batch 16": lambda: peer.encode(sentences, batch_size=16),
    }
    times, limits = {name: [] for name in contenders}, {name: [] for name in contenders}
    limit = matmul_flops_per_second()
    for _ in range(options.rounds):
        for name, work in contenders.items():
            times[name].append(seconds(work))
            before, limit = limit, matmul_flops_per_second()
            limits[name].append((before + limit) / 2)

    flops = model_flops(checkpoint, lengths)
    print(
        f"{options.model}, fp32, {options.threads} threads: {len(sentences)} sentences, {lengths.sum()} tokens"
    )
    print(
        f"Limit {np.median(list(limits.values())) / 1e9:.0f} GFLOP/s. Least cosine to the peer {cosine:.6f}.\n"
    )
    print(
        "| Encoder | Tokens/s | Share of the limit (range) | Speed against the defaults |\n|---|---|---|---|"
    )
    for name, taken in times.items():
        share = flops / np.array(taken) / limits[name]
        ratio = np.median(np.array(times[DEFAULTS]) / taken)
        rate = lengths.sum() / np.median(taken)
        print(
            f"| {name} | {rate:,.0f} | {np.median(share):.0%} ({share.min():.0%}-{share.max():.0%}) | {ratio:.2f} |"
        )


if __name__ == "__main__":
    main()
