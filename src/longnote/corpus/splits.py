"""Split patients by a hash of their ids, so that a split depends on neither row order nor any text."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from longnote.corpus.labels import read_splits
from longnote.corpus.settings import HoldoutSettings, SourceSettings
from longnote.io.database import Database
from longnote.schema import Indices


def stable_hash(*parts: object) -> int:
    """A 56-bit hash of the values that is the same in every process and on every machine."""
    return int.from_bytes(hashlib.sha256("\0".join(map(str, parts)).encode()).digest()[:7])


def shuffled(ids: Sequence[str], *salt: object) -> Indices:
    """Indices that shuffle the ids, in an order that is random but the same on every machine."""
    return np.argsort([stable_hash(*salt, name) for name in ids])


def split_patients(patient_ids: Sequence[str], sizes: dict[str, int], seed: int) -> dict[str, Indices]:
    """Divide patients at random into splits of these sizes, as indices into `patient_ids`."""
    parts = np.split(shuffled(patient_ids, "split", seed), np.cumsum(list(sizes.values()))[:-1])
    return dict(zip(sizes, parts, strict=True))


@dataclass(frozen=True)
class Holdout:
    """The outcome test set. A patient's place in it depends on no other patient, so every corpus agrees."""

    share: float
    listed: Mapping[str, str] | None = None  # a split for each patient, in place of the share

    def is_test(self, patient_id: str) -> bool:
        if self.listed is not None:
            return self.listed.get(patient_id) == "test"
        return stable_hash("test", patient_id) < self.share * 2**56


def load_holdout(database: Database, settings: HoldoutSettings, source: SourceSettings) -> Holdout:
    """The test set that `pretrain` leaves out and `outcome` tests on."""
    listed = None if settings.splits is None else read_splits(database, settings.splits, source)
    return Holdout(settings.test_share, listed)
