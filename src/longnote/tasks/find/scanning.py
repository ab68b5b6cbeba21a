"""Read the chosen notes, a bucket at a time, and list each mention of some terms with its status."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longnote.corpus.parts import Corpus
from longnote.engine.on_demand import SECONDS_TO_START, Runtime
from longnote.io.database import Database
from longnote.progress import progress
from longnote.schema import Indices
from longnote.tasks.find.language import Language
from longnote.text.query import Finder, Term
from longnote.text.status import statuses

_FOUND = pa.schema(
    [
        ("bucket", pa.int32()),
        ("position", pa.int64()),
        ("term", pa.int32()),
        ("start", pa.int64()),
        ("end", pa.int64()),
        ("form", pa.string()),
        ("status", pa.string()),
    ]
)
_BYTES_AT_ONCE = 2**23
_MOST_THREADS = 4  # they decompress and prefilter side by side, and take turns at the rest
_SECONDS_WORTH_RAY = 5 * SECONDS_TO_START


class Shard(NamedTuple):
    bucket: int
    positions: Indices  # of its chosen notes, ascending


@dataclass(frozen=True)
class Scanner:
    corpus: Corpus
    terms: Sequence[Term]
    language: Language
    required: Sequence[Term] = ()  # a chart that lacks one of these is passed over

    @cached_property
    def finders(self) -> dict[Term, Finder]:
        return {term: Finder(term, self.language.code) for term in self.terms}

    def scan(self, shard: Shard) -> pa.Table:
        found = [_FOUND.empty_table()]
        for notes in self._blocks(shard):
            rows = self._mentions_in(self._narrowed(notes), shard.bucket)
            found.append(pa.Table.from_pylist(list(rows), _FOUND))
        return pa.concat_tables(found)

    def _blocks(self, shard: Shard) -> Iterator[pa.Table]:
        """Whole charts. The size counts the notes between them too, since those are read with them."""
        part = self.corpus.part(shard.bucket)
        notes = part.read_table(["patient_id", "text_bytes"]).to_pandas()
        offsets = notes["text_bytes"].cumsum().groupby(notes["patient_id"]).transform("first")
        blocks = offsets.to_numpy()[shard.positions] // _BYTES_AT_ONCE
        for positions in np.split(shard.positions, np.flatnonzero(np.diff(blocks)) + 1):
            yield part.read_rows(positions, ["patient_id", "text"]).append_column(
                "position", pa.array(positions)
            )

    def _narrowed(self, notes: pa.Table) -> pa.Table:
        for term in sorted(self.required, key=lambda term: -len(term.text)):  # long words are the rarer
            patients = notes["patient_id"].filter(self._may_mention(notes, term))
            notes = notes.filter(pc.is_in(notes["patient_id"], patients))
        return notes

    def _may_mention(self, notes: pa.Table, term: Term) -> pa.ChunkedArray:
        return pc.match_substring_regex(notes["text"], self.finders[term].prefilter)

    def _mentions_in(self, notes: pa.Table, bucket: int) -> Iterator[dict[str, Any]]:
        candidates = defaultdict(list)  # the numbers of the terms that each row may mention
        for number, term in enumerate(self.terms):
            for row in np.flatnonzero(self._may_mention(notes, term).to_numpy()).tolist():
                candidates[row].append(number)
        for row, numbers in candidates.items():
            text = notes["text"][row].as_py()
            place = {"bucket": bucket, "position": notes["position"][row].as_py()}
            mentions = [
                place | {"term": number} | mention._asdict()
                for number in numbers
                for mention in self.finders[self.terms[number]].mentions(text)
            ]
            if mentions and self.language.has_statuses:
                spans = [(mention["start"], mention["end"]) for mention in mentions]
                told = statuses(text, spans, self.language.code, self.language.cue_file)
                for mention, status in zip(mentions, told, strict=True):
                    mention["status"] = status.value
            yield from mentions


def collect_mentions(database: Database, scanner: Scanner, runtime: Runtime | None = None) -> None:
    """Create the table `mentions` from that of `chosen` notes. Without a runtime, it never starts Ray."""
    query = "SELECT bucket, list(position ORDER BY position) AS positions FROM chosen GROUP BY 1 ORDER BY 1"
    listed = database.sql(query).to_arrow_table()
    shards = list(map(Shard, listed["bucket"].to_pylist(), listed["positions"].to_numpy()))
    database.from_arrow(_FOUND.empty_table()).create("found")
    for found in _scan(scanner, shards, runtime) if shards else ():
        database.from_arrow(found).insert_into("found")
    database.execute(
        "CREATE TABLE mentions AS FROM found JOIN chosen USING (bucket, position); DROP TABLE found"
    )


def _scan(scanner: Scanner, shards: list[Shard], runtime: Runtime | None) -> Iterator[pa.Table]:
    """A rare word takes less time than Ray's start, so the pace of the first shards decides where the rest runs."""
    if runtime and runtime.is_started:
        yield from _on_ray(scanner, shards, runtime)
        return
    cpus = (runtime and runtime.cpus) or os.cpu_count() or 1
    threads = min(cpus, _MOST_THREADS)
    started = time.perf_counter()
    done = 0
    with ThreadPoolExecutor(threads) as pool, progress("Reading", len(shards), delay=2) as advance:
        while done < len(shards):
            turn = shards[done : done + threads]
            yield from pool.map(scanner.scan, turn)
            done += len(turn)
            advance(len(turn), f"{done} of {len(shards)} shards")
            seconds_left = (time.perf_counter() - started) * (len(shards) - done) / done
            if runtime and cpus > 1 and seconds_left > _SECONDS_WORTH_RAY:
                break
    if runtime and done < len(shards):
        yield from _on_ray(scanner, shards[done:], runtime)


def _on_ray(scanner: Scanner, shards: list[Shard], runtime: Runtime) -> Iterator[pa.Table]:
    runtime.start()
    cue_file = scanner.language.cue_file
    cues = Path(cue_file).expanduser().read_bytes() if cue_file else None
    return runtime.map(_scan_elsewhere, (scanner, cues), shards)


def _scan_elsewhere(shared: tuple[Scanner, bytes | None], shard: Shard) -> pa.Table:
    """The user's cue file may lie on the driver's machine alone, so its content comes along."""
    scanner, cues = shared
    if cues is None:
        return scanner.scan(shard)
    with tempfile.NamedTemporaryFile() as copy:
        Path(copy.name).write_bytes(cues)
        return replace(scanner, language=Language(scanner.language.code, copy.name)).scan(shard)
