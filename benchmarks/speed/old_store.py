"""What a store costs after a CPU run at full volume, and after many more nights. No model runs."""

import shutil
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

import longnote
from benchmarks.speed.bench import Bench
from longnote.corpus.parts import Corpus
from longnote.engine.encoding.plan import Plan
from longnote.io.compaction import compact
from longnote.io.storage import Location
from longnote.io.store import Store

_PARTS, _NOTES_A_PART, _NOTES_A_PATIENT, _NUMBERS_A_NOTE = 100_000, 20, 45, 6 * 8
_NIGHTS, _PARTS_A_NIGHT = 20, 100


def old_store(bench: Bench) -> dict:
    shutil.rmtree(out := bench.work / "old-store", ignore_errors=True)
    ids = np.arange((_PARTS + _NIGHTS * _PARTS_A_NIGHT) * _NOTES_A_PART)
    longnote.ingest(pa.table({"patient_id": ids // _NOTES_A_PATIENT, "text": ids.astype(str)}), out=out)
    folder, rng = Location.parse(out), np.random.default_rng(0)
    corpus, vector_set = Corpus(folder / "corpus"), Store(folder / "store").vector_set("notes", {})
    shards = iter(corpus.scan(["text_hash"]).read_all().combine_chunks().to_batches(_NOTES_A_PART))

    def write(parts: int) -> None:
        for _, shard in zip(range(parts), shards, strict=False):
            numbers = rng.random(len(shard) * _NUMBERS_A_NOTE, np.float32)
            vectors = pa.FixedSizeListArray.from_arrays(numbers, _NUMBERS_A_NOTE)
            vector_set.put(pa.table({"text_hash": shard["text_hash"], "vector": vectors}))

    def plan() -> Plan:
        return Plan.make(corpus, vector_set, folder / "plan")

    def night() -> dict:
        seconds = {"compaction": _seconds(lambda: compact(vector_set)), "planning": _seconds(plan)}
        return seconds | {"parts": len(vector_set.parts())}

    write(_PARTS)
    result = {"planning before compaction": _seconds(plan), "first compaction": night(), "nights": []}
    for _ in range(_NIGHTS):
        write(_PARTS_A_NIGHT)
        result["nights"].append(night())
    return result | {"notes": len(ids), "notes that the store lacks": plan().notes_left}


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
