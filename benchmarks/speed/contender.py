"""One contender in a process of its own, so that none shares a thread pool or an environment with another.

Each line of input starts a turn, whose seconds are the answer. The peers need nothing of longnote's.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # OpenVINO and NNCF then use their stubs, which send nothing

# Encodes the sample, and returns each note's mean over its sentences of their mean token state.
# With it comes the share of the work that was done.
Turn = Callable[[], tuple[np.ndarray, float]]

_BATCH_SIZES = (4, 8, 16, 32)
_MOST_FOR_A_PEER, _NOTES_CHECKED = 20_000, 10  # tokens, and notes if it has more


def longnote(job: dict, precision: str) -> Turn:
    import pyarrow as pa

    from longnote.encoders.catalog import ENCODERS
    from longnote.encoders.fidelity import calibrate
    from longnote.encoders.inference.cache import SegmentCache
    from longnote.encoders.inputs.tokens import tokenizing
    from longnote.encoders.models.checkpoint import Checkpoint
    from longnote.encoders.notes import NoteEncoder
    from longnote.encoders.recipe import Recipe
    from longnote.encoders.settings import EncodingSettings
    from longnote.engine.encoding.shards import cut_shards, tokens_per_shard

    settings, texts = EncodingSettings(), job["texts"]
    recipe = Recipe.of(ENCODERS["bert_te_sliding"], Checkpoint.resolve(job["model"]), settings)
    calibration = calibrate(recipe, job["others"], settings.least_cosine) if precision == "int8" else None
    encoder = NoteEncoder(recipe, precision=precision, calibration=calibration)
    encoder(job["others"][:2])
    table = pa.table({"patient_id": job["patients"], "text_bytes": [len(text.encode()) for text in texts]})
    full = tokens_per_shard(recipe.checkpoint.flops_per_token, "cpu", job["threads"], precision)
    shards = sorted(cut_shards([(0, table)], np.inf, full, 1, None))  # as in the middle of a long run

    def turn() -> tuple[np.ndarray, float]:
        # Nothing is remembered from the turn before.
        encoder.cache = SegmentCache(encoder.encoder, settings.cache_mb * 10**6)
        encoder.segmenter.tokenize = tokenizing(encoder.segmenter.tokenizer)
        return np.vstack([encoder(texts[shard.start : shard.stop]).pooled()[:, 0] for shard in shards]), 1

    return turn


def peer(job: dict, backend: str = "torch", tuned: bool = False, distinct: bool = False) -> Turn:
    model = _load_peer(job, backend)
    model.max_seq_length = 512
    sentences = [sentence for note in job["sentences"] for sentence in note]
    given = list(dict.fromkeys(sentences)) if distinct else sentences
    row = {sentence: number for number, sentence in enumerate(given)}
    checked = np.stack([model.encode(note).mean(0) for note in job["sentences"][:_NOTES_CHECKED]])
    # A peer sorts by length and keeps nothing between batches, so some of its batches can stand for all.
    ordered = sorted(given, key=len, reverse=True)
    runs = [ordered[start : start + 32] for start in range(0, len(ordered), 32)]
    lengths = [list(map(len, model.tokenizer(run)["input_ids"])) for run in runs]
    step = round(sum(map(sum, lengths)) / _MOST_FOR_A_PEER) or 1
    options = {"batch_size": _best_batch_size(model, runs[2 * step - 1 :: 4 * step])} if tuned else {}
    job["detail"] = options | {"one batch timed in": step}

    def whole() -> tuple[np.ndarray, float]:
        vectors = model.encode(given, **options)
        return np.stack(
            [vectors[[row[sentence] for sentence in note]].mean(0) for note in job["sentences"]]
        ), 1

    def sampled() -> tuple[np.ndarray, float]:
        for run in runs[step // 2 :: step]:
            model.encode(run, **options)
        padded = [max(run) * len(run) for run in lengths]
        return checked, sum(padded[step // 2 :: step]) / sum(padded)

    return whole if step == 1 else sampled


def _load_peer(job: dict, backend: str):
    from sentence_transformers import SentenceTransformer

    if backend == "torch":
        return SentenceTransformer(job["model"], device="cpu")
    folder = Path(job["work"], f"{backend}-{Path(job['model']).name}")
    file, options = {"onnx": _onnx_int8, "openvino": _openvino_int8}[backend](job, folder)
    return SentenceTransformer(str(folder), backend=backend, model_kwargs={"file_name": file, **options})


def _onnx_int8(job: dict, folder: Path) -> tuple[str, dict]:
    import onnxruntime
    from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model

    if not (folder / (file := "onnx/model_int8.onnx")).exists():
        model = SentenceTransformer(job["model"], backend="onnx", model_kwargs={"export": True})
        model.save(str(folder))
        kind = "avx512_vnni" if torch.cpu.get_capabilities().get("avx512_vnni") else "avx2"
        export_dynamic_quantized_onnx_model(model, kind, str(folder), file_suffix="int8")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    return file, {"session_options": options, "provider": "CPUExecutionProvider"}


def _openvino_int8(job: dict, folder: Path) -> tuple[str, dict]:
    """The library's static quantisation, but calibrated on these notes in place of a public data set."""
    import nncf
    import openvino
    from sentence_transformers import SentenceTransformer

    if not (folder / (file := "openvino/openvino_model_int8.xml")).exists():
        model = SentenceTransformer(job["model"], backend="openvino", model_kwargs={"export": True})
        model.save(str(folder))
        inputs = [dict(model.tokenizer([text], return_tensors="np")) for text in job["other_sentences"][:128]]
        graph = openvino.Core().read_model(folder / "openvino/openvino_model.xml")
        kind = nncf.ModelType.TRANSFORMER
        quantised = nncf.quantize(graph, nncf.Dataset(inputs), model_type=kind, subset_size=len(inputs))
        openvino.save_model(quantised, folder / file, compress_to_fp16=False)
    return file, {"ov_config": {"INFERENCE_NUM_THREADS": job["threads"]}}


def _best_batch_size(model, runs: list[list[str]]) -> int:
    def seconds(size: int) -> float:
        started = time.perf_counter()
        for run in runs:
            model.encode(run, batch_size=size)
        return time.perf_counter() - started

    return min(_BATCH_SIZES, key=seconds)


def serve(job_file: str, vectors_file: str, kind: str, options: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print
    job = json.loads(Path(job_file).read_text())
    torch.set_num_threads(job["threads"])
    turn = {"longnote": longnote, "peer": peer}[kind](job, **json.loads(options))
    print(json.dumps(job.get("detail", {})), file=answers)
    for _ in sys.stdin:
        started = time.perf_counter()
        vectors, share = turn()
        seconds = (time.perf_counter() - started) / share
        np.save(vectors_file, vectors)
        print(seconds, file=answers)


if __name__ == "__main__":
    serve(*sys.argv[1:])
