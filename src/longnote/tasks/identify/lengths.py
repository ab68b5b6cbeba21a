"""The cohort's sizes in tokens and sentences, as in the paper's Table 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from longnote.encoders.inputs.sentences import split_sentences
from longnote.schema import Indices
from longnote.tasks.identify.cohort import Cohort
from longnote.tasks.identify.pairs import Pairs
from longnote.training.matrices import Matrix


@dataclass(frozen=True)
class Lengths:
    """The token and sentence counts of each note of the cohort."""

    uses: Matrix  # (notes, vocabulary): how often each note uses each token
    sentences: Indices

    @classmethod
    def measure(cls, cohort: Cohort, tokenize: Callable[[str], Sequence[Any]], language: str) -> Self:
        sentences = [len(split_sentences(text, language)) for text in cohort.texts()]
        return cls(
            CountVectorizer(analyzer=tokenize, dtype=np.int32).fit_transform(cohort.texts()),
            np.array(sentences),
        )

    @property
    def tokens(self) -> Indices:
        return np.asarray(self.uses.sum(axis=1)).ravel()

    def table(self, seeds: Sequence[Pairs]) -> pd.DataFrame:
        """Table 1: mean and deviation over examples, averaged over seeds. Validation counts as training."""
        rows, per_note = [], {"tokens": self.tokens, "sentences": self.sentences}
        for pairs in seeds:
            sets = {"Train": pairs.examples(*set(pairs.splits) - {"test"}), "Test": pairs.examples("test")}
            for kind in ("Source notes", "Target note"):
                for name, examples in sets.items():
                    groups = [
                        pairs.history(e) if kind == "Source notes" else pairs.target[[e]] for e in examples
                    ]
                    row: dict[str, Any] = {"notes": kind, "set": name}
                    for unit, counts in per_note.items():
                        sums = [counts[group].sum() for group in groups]
                        row |= {unit: np.mean(sums), f"{unit}_std": np.std(sums, ddof=1)}
                    rows.append(
                        row | {"vocabulary": len(np.unique(self.uses[np.concatenate(groups)].indices))}
                    )
        return pd.DataFrame(rows).groupby(["notes", "set"], sort=False, as_index=False).mean()
