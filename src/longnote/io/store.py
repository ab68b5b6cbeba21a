"""The content-addressed store: (kind, fingerprint, text hash) to vectors, in immutable parts."""

import hashlib
import json
import logging
import re
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longnote.errors import InputError, check_format
from longnote.io.locks import exclusive
from longnote.io.storage import UNIQUE_NAME, Location

log = logging.getLogger(__name__)

FORMAT = 1

# "notes" holds six statistics a note; "segments" holds each of its segments' vectors, in order; "signatures"
# holds what one matcher needs to search for it.
Kind = Literal["notes", "segments", "signatures"]

KEYS = pa.schema([("text_hash", pa.string()), ("part", pa.string()), ("part_row", pa.int64())])

# Small, because a text that several patients share is fetched from another bucket's part.
_ROWS_PER_GROUP = 128
_PARTS_AT_ONCE = 64

_HEADER, _RECIPE, _CALIBRATION = "store.json", "recipe.json", "calibration.safetensors"
FINGERPRINT = "[0-9a-f]{24}"  # the pattern of what `fingerprint` returns
_VECTOR_SET, _PART = f"(?:{'|'.join(get_args(Kind))})/{FINGERPRINT}", rf"{UNIQUE_NAME}\.parquet"


def fingerprint(recipe: dict[str, Any]) -> str:
    """A short, stable hash of a description that JSON can hold."""
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:24]


def is_part(name: str) -> bool:
    """Whether a vector set gives its parts such names."""
    return bool(re.fullmatch(_PART, name))


def is_store_file(file: Location) -> bool:
    """Whether the file has a name that only a store gives, wherever that store is."""
    own = rf"/({_VECTOR_SET}/({_PART}|{_RECIPE}|{_CALIBRATION})|models/{FINGERPRINT}\.json|{_HEADER})$"
    return bool(re.search(own, file.path))


@dataclass(frozen=True)
class VectorSet:
    """The stored vectors of one kind and recipe, in Parquet parts. Any number of writers may add at once."""

    folder: Location

    def parts(self) -> list[str]:
        return [name for name in self.folder.files() if is_part(name)]

    def put(self, table: pa.Table, name: str | None = None) -> None:
        """Add a table of vectors as a new part. It needs a `text_hash` column."""
        (self.folder / f"{name or uuid.uuid4().hex}.parquet").write_table(table, _ROWS_PER_GROUP)

    def keys(self) -> pa.RecordBatchReader:
        """Where each stored text is, as a stream. No vector is read."""
        return pa.RecordBatchReader.from_batches(KEYS, self._keys())

    def get(self, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        """The rows that `keys` points to by `part` and `part_row`, in its order, even if they have moved since."""
        for _ in range(2):
            with suppress(OSError):  # another run of a shared store has merged or rewritten a part
                return self._read(keys, columns)
            keys = self.locate(keys)
        return self._read(keys, columns)

    def check_found(self, keys: pa.Table) -> pa.Table:
        if keys["part"].null_count:
            raise OSError(f"Vectors that were just written are not in {self.folder}. Run the command again.")
        return keys

    def _read(self, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        parts = self.check_found(keys)["part"].combine_chunks().dictionary_encode()
        part_of_key, rows = parts.indices.to_numpy(), keys["part_row"].to_numpy()
        pieces = [
            (self.folder / name).read_rows(rows[part_of_key == index], columns)
            for index, name in enumerate(parts.dictionary.to_pylist())
        ]
        return pa.concat_tables(pieces).take(np.argsort(np.argsort(part_of_key, kind="stable")))

    def locate(self, keys: pa.Table) -> pa.Table:
        """Look up `part` and `part_row` by `text_hash`. A missing text gets nulls."""
        wanted = keys["text_hash"].cast(pa.string()).combine_chunks()
        found = self.keys().read_all().filter(pc.field("text_hash").isin(wanted))
        places = found.take(pc.index_in(wanted, found["text_hash"].combine_chunks()))
        return (
            keys.drop_columns([name for name in KEYS.names[1:] if name in keys.column_names])
            .append_column("part", places["part"])
            .append_column("part_row", places["part_row"])
        )

    def delete(self) -> None:
        """Delete the set's own files."""
        for name in [*self.parts(), _RECIPE]:
            (self.folder / name).delete()
        self.folder.delete_if_empty()

    def keep_only(self, hashes: set[str], for_real: bool) -> int:
        """Remove the vectors of every other text, and return how many there were."""
        removed = 0
        for part in (self.folder / name for name in self.parts()):
            stored = part.read_table(["text_hash"])["text_hash"].to_pylist() if part.holds_table() else []
            kept = [row for row, text_hash in enumerate(stored) if text_hash in hashes]
            removed += len(stored) - len(kept)
            if for_real and (len(kept) < len(stored) or not stored):
                if kept:
                    self.put(part.read_table().take(kept))
                part.delete()
        if for_real:
            self.folder.delete_drafts()
            (self.folder / _CALIBRATION).delete()  # earlier releases made int8's from the notes
        return removed

    def _keys(self) -> Iterator[pa.RecordBatch]:
        seen: set[str] = set()
        # A compaction may move texts into a part that the listing missed, so it lists again until none has gone.
        passes_left = 2
        with ThreadPoolExecutor(8) as pool:
            while passes_left and (names := [name for name in self.parts() if name not in seen]):
                seen.update(names)
                passes_left -= 1
                for start in range(0, len(names), _PARTS_AT_ONCE):
                    for table in pool.map(self._keys_of_part, names[start : start + _PARTS_AT_ONCE]):
                        passes_left = max(passes_left, table is None)
                        yield from table.to_batches() if table is not None else ()

    def _keys_of_part(self, name: str) -> pa.Table | None:
        try:
            hashes = (self.folder / name).read_table(["text_hash"])["text_hash"]
        except OSError:
            if (self.folder / name).exists():
                raise
            return None
        except pa.ArrowInvalid:
            log.warning(
                "%s is damaged, so its notes count as not yet encoded. You may delete it.", self.folder / name
            )
            return KEYS.empty_table()
        return pa.table([hashes, pa.repeat(name, len(hashes)), np.arange(len(hashes))], KEYS)


@dataclass(frozen=True)
class Store:
    """The folder of vector sets. It holds hashes and numbers only, and can be shared between corpora."""

    folder: Location

    def __post_init__(self) -> None:
        check_format(f"The store {self.folder}", self._header()["format"], FORMAT)

    @property
    def automatic_precision(self) -> str | None:
        """The precision that `auto` first chose here. It is kept, so new hardware starts no rebuild."""
        return self._header().get("automatic_precision")

    @property
    def is_new(self) -> bool:
        return not (self.folder / _HEADER).exists()

    def vector_set(self, kind: Kind, recipe: dict[str, Any]) -> VectorSet:
        return VectorSet(self.folder / kind / fingerprint(recipe))

    def register(self, kind: Kind, recipe: dict[str, Any]) -> None:
        """Record what a fingerprint stands for, before its first part is written."""
        (self.folder / _HEADER).write_json(self._header())
        (self.vector_set(kind, recipe).folder / _RECIPE).write_json(recipe)

    def keep_precision(self, precision: str) -> None:
        """Record the precision that `auto` chose, unless one is recorded already."""
        if self.automatic_precision is None:
            (self.folder / _HEADER).write_json(self._header() | {"automatic_precision": precision})

    def precision_of(self, recipe: dict[str, Any]) -> str | None:
        """What `auto` means for one recipe: the store's choice, unless the recipe had to leave that."""
        own = self.facts_of({"precision_of": recipe})
        return own["precision"] if own else self.automatic_precision

    def keep_precision_of(self, recipe: dict[str, Any], precision: str) -> None:
        """Record that `auto` left the store's choice for this recipe."""
        self.keep_facts({"precision_of": recipe}, {"precision": precision})

    def facts_of(self, model: dict[str, Any]) -> dict[str, Any] | None:
        """What `keep_facts` recorded of this model, if anything."""
        with suppress(FileNotFoundError, ValueError):
            return (self.folder / "models" / f"{fingerprint(model)}.json").read_json()
        return None

    def keep_facts(self, model: dict[str, Any], facts: dict[str, Any]) -> None:
        """Record a model's sizes and kind, which take seconds to find out."""
        if self.facts_of(model) != facts:
            (self.folder / "models" / f"{fingerprint(model)}.json").write_json(facts)

    def vector_sets(self) -> list[VectorSet]:
        found = [folder for kind in get_args(Kind) for folder in (self.folder / kind).folders()]
        return [VectorSet(folder) for folder in found if re.fullmatch(FINGERPRINT, folder.name)]

    def holds_any(self, hashes: set[str]) -> bool:
        """Whether any of these texts has a vector here."""
        batches = (batch for vector_set in self.vector_sets() for batch in vector_set.keys())  # noqa: SIM118
        return any(not hashes.isdisjoint(batch["text_hash"].to_pylist()) for batch in batches)

    def keep_only(self, hashes: set[str], for_real: bool = True) -> int:
        """Remove the vectors of every other text, and return how many there were."""
        removed = 0
        for vector_set in self.vector_sets():
            # Without the lock, a compaction could bring some back.
            with exclusive(vector_set.folder) if for_real else nullcontext():
                removed += vector_set.keep_only(hashes, for_real)
        return removed

    def _header(self) -> dict[str, Any]:
        if self.is_new:
            return {"format": FORMAT}
        with suppress(ValueError):
            if isinstance(header := (self.folder / _HEADER).read_json(), dict) and "format" in header:
                return header
        raise InputError(
            f"{self.folder / _HEADER} is damaged, or longnote did not write it. Move it, or give another --store."
        )
