"""What the matcher knows of notes and charts. Ids are no part of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from longnote.matcher.inputs.terms import KINDS, count_terms
from longnote.matcher.inputs.traits import stated_age, stated_sex, stated_side
from longnote.schema import Floats, Indices, Scores
from longnote.text.tokenisers import TOKENISER

_ARRAYS = ("vectors", "sex", "age", "side", "text_key", "peers", "day")

_MOST_CONSIDERED = 256  # of a chart's notes

NO_PEERS = -1


@dataclass(frozen=True)
class Notes:
    """The matcher's inputs, with a row for each note: term counts, a vector, and stated sex, age and side."""

    terms: dict[str, sparse.csr_array]  # counts, by kind
    vectors: Floats  # an encoder's; they may have no width
    sex: Floats
    age: Floats
    side: Floats
    text_key: Indices  # equal where the texts are, case and blanks aside
    peers: Indices  # a number that a note shares with its peers
    day: Scores  # since 1970; NaN if unknown
    tokeniser: str  # that split the words

    @classmethod
    def read(cls, texts: Sequence[str], vectors: Floats | None = None, tokeniser: str = TOKENISER) -> Self:
        """Count the terms of these texts, and find the traits that they state."""
        plain = (" ".join(text.lower().split()).encode() for text in texts)
        return cls(
            {kind: count_terms(texts, kind, tokeniser) for kind in KINDS},
            np.empty((len(texts), 0), np.float32) if vectors is None else vectors,
            np.array([stated_sex(text) for text in texts], np.float32),
            np.array([stated_age(text) for text in texts], np.float32),
            np.array([stated_side(text) for text in texts], np.float32),
            np.array([int.from_bytes(hashlib.sha256(text).digest()[:7]) for text in plain]),
            np.full(len(texts), NO_PEERS),
            np.full(len(texts), np.nan),
            tokeniser,
        )

    @classmethod
    def joined(cls, parts: Sequence["Notes"]) -> Self:
        terms = {kind: sparse.vstack([part.terms[kind] for part in parts], format="csr") for kind in KINDS}
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        return cls(terms, **arrays, tokeniser=parts[0].tokeniser)

    def __len__(self) -> int:
        return len(self.text_key)

    def __getitem__(self, rows: Indices) -> Self:
        terms = {kind: counts[rows] for kind, counts in self.terms.items()}
        return replace(self, terms=terms, **{name: getattr(self, name)[rows] for name in _ARRAYS})


@dataclass(frozen=True)
class Charts:
    """The note numbers of each chart."""

    members: Indices  # chart by chart
    starts: Indices  # of each chart in `members`, then the end

    @classmethod
    def of_owners(cls, owner: Indices) -> Self:
        """Group notes into charts, given each note's chart."""
        return cls(np.argsort(owner, kind="stable"), np.append(0, np.bincount(owner).cumsum()))

    @classmethod
    def of_groups(cls, groups: Sequence[Indices]) -> Self:
        return cls(np.concatenate(groups), np.cumsum([0, *map(len, groups)]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def notes_of(self, charts: Indices, most: int = _MOST_CONSIDERED) -> tuple[Indices, Indices]:
        """The notes of these charts, and for each its chart's index in `charts`.

        A chart of more than `most` notes is sampled evenly.
        """
        sizes = self.starts[charts + 1] - self.starts[charts]
        taken = np.minimum(sizes, most)
        group = np.arange(len(charts)).repeat(taken)
        return self.members[self.starts[charts][group] + ranks(group) * sizes[group] // taken[group]], group


def ranks(group: Indices) -> Indices:
    """Each element's place within its group, given the groups in order."""
    return np.arange(len(group)) - np.searchsorted(group, group)
