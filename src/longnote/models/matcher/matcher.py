"""Fit the matcher, and judge filings with it.

Patients fall into folds, and each fold has a metric and a fusion fitted on the others. So a note is always
judged by a model that has never seen its chart, also when a saved matcher meets its own corpus again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from longnote.errors import InputError
from longnote.models.matcher.candidates import Candidates
from longnote.models.matcher.evidence import FEATURES, LEXICAL, Profiles
from longnote.models.matcher.fusion import Fusion
from longnote.models.matcher.lexical import Rarity
from longnote.models.matcher.notes import Charts, Notes
from longnote.models.matcher.semantic import Basis, learn_metric, pieces, unit
from longnote.models.matcher.settings import Design
from longnote.models.matcher.survey import OWN, Findings, Survey
from longnote.schema import Floats, Indices, Scores

FOLDS = 4
FEWEST_CHARTS = 10

_TRAINING_NOTES, _TRAINING_NOTES_PER_CHART = 12_000, 16
_NOTES_PER_SHARD = 2048
_QUANTILES = np.linspace(0, 1, 1001)

T = TypeVar("T")


class Spread(Protocol):
    """Gives `work(shared, shard)` for each shard, in order, wherever it computes them."""

    def __call__(self, work: Callable[[Any, Any], T], shared: Any, shards: Sequence[Any]) -> Iterable[T]: ...


def here(work: Callable[[Any, Any], T], shared: Any, shards: Sequence[Any]) -> Iterator[T]:
    return (work(shared, shard) for shard in shards)


@dataclass(frozen=True)
class Filing:
    """Notes, and where they are filed."""

    notes: Notes
    owner: Indices  # each note's chart
    keys: Indices  # a stable random number for each chart

    @property
    def folds(self) -> Indices:
        return self.keys % FOLDS

    def distinct(self) -> Indices:
        """Each chart's notes without repeats, in an order that depends on their text alone."""
        return np.unique(np.column_stack([self.owner, self.notes.text_key]), axis=0, return_index=True)[1]

    def sample(self) -> Indices:
        """The notes to learn from: chart by chart, and charts of several notes first."""
        distinct = self.distinct()
        charts = Charts(distinct, Charts.of_owners(self.owner[distinct]).starts)
        order = np.lexsort((self.keys, np.diff(charts.starts) < 2))
        return np.sort(charts.notes_of(order, _TRAINING_NOTES_PER_CHART)[0][:_TRAINING_NOTES])


class TooFewChartsError(InputError):
    pass


@dataclass(frozen=True)
class Matcher:
    basis: Basis
    metrics: Floats  # by fold
    variances: Floats  # by fold: of unit vectors along each direction of its metric
    rarity: dict[str, Rarity]
    fusions: tuple[Fusion, ...] = ()  # by fold
    # Quantiles of `Fusion.against_swaps`, each swap judged by a fusion that never saw its note.
    swaps: Scores = field(default_factory=lambda: np.empty(0))
    # The median features of a note in its own chart.
    typical: Floats = field(default_factory=lambda: np.empty(0, np.float32))

    @classmethod
    def fit(cls, filing: Filing, design: Design, spread: Spread = here) -> tuple[Self, Survey, Findings]:
        """Also returns the survey of this filing, and its findings for the notes that were learned from."""
        sample = filing.sample()
        check_enough(int(np.sum(np.bincount(filing.owner[sample]) > 1)))
        matcher = cls.without_fusion(filing, design)
        survey = matcher.survey(filing, design)
        found = Findings.joined(list(spread(_with_decoys, survey, shards(sample))))
        return matcher.with_fusion(found, len(filing.keys)), survey, found

    @classmethod
    def without_fusion(cls, filing: Filing, design: Design) -> Self:
        sample = filing.sample()
        notes, owner = filing.notes[sample], filing.owner[sample]
        basis = Basis.fit(notes, design.topics)
        vectors = basis(notes)
        metrics = [
            learn_metric(vectors[others], owner[others], design.shrinkage, design.emphasis)
            for others in _training_sets(filing.folds[owner])
        ]
        variances = np.stack([np.mean(unit(vectors @ metric) ** 2, axis=0) for metric in metrics])
        return cls(
            basis,
            np.stack(metrics),
            variances,
            {kind: Rarity.of(filing.notes.terms[kind]) for kind in LEXICAL},
        )

    @classmethod
    def indifferent(cls, filing: Filing, design: Design) -> Self:
        """For a corpus that teaches nothing: a matcher that favours no chart, and serves to find copies."""
        zeros = np.zeros(len(FEATURES))
        fusions = (Fusion(zeros, 0, np.append(zeros, [0, 0])),) * FOLDS
        return replace(cls.without_fusion(filing, design), fusions=fusions, typical=zeros.astype(np.float32))

    def with_fusion(self, found: Findings, charts: int) -> Self:
        found = found[found.has_witness[:, OWN]]
        check_enough(len(np.unique(found.charts[:, OWN])))
        fusions = tuple(Fusion.fit(found[others], charts) for others in _training_sets(found.folds))
        swaps = np.concatenate(
            [fusion.against_swaps(found[found.folds == i]) for i, fusion in enumerate(fusions)]
        )
        if not len(swaps):
            check_enough(0)
        typical = np.median(found.features[:, OWN], axis=0)
        return replace(self, fusions=fusions, swaps=np.quantile(swaps, _QUANTILES), typical=typical)

    def counting(self, notes: Notes) -> Self:
        """The same matcher, knowing which terms have become common since it was fitted."""
        return replace(
            self, rarity={kind: Rarity.of(notes.terms[kind], self.rarity[kind]) for kind in LEXICAL}
        )

    def profiles(self, notes: Notes) -> Profiles:
        return Profiles.of(notes, self.basis(notes), self.metrics, self.variances, self.rarity)

    def survey(self, filing: Filing, design: Design) -> Survey:
        profiles = self.profiles(filing.notes)
        candidates = Candidates.of(profiles, design.search)
        return Survey(
            profiles, candidates, filing.owner, Charts.of_owners(filing.owner), filing.folds, design.rivals
        )


def shards(notes: Indices) -> list[Indices]:
    return [notes[rows] for rows in pieces(len(notes), _NOTES_PER_SHARD)]


def _with_decoys(survey: Survey, notes: Indices) -> Findings:
    return survey.find(notes, with_decoys=True)


def _training_sets(folds: Indices) -> list[np.ndarray]:
    """For each fold, the rows of the others. A corpus so small that it is all in one fold has no others."""
    return [folds != fold if (folds != fold).any() else folds == fold for fold in range(FOLDS)]


def check_enough(charts: int) -> None:
    if charts < FEWEST_CHARTS:
        raise TooFewChartsError(
            f"The matcher learns from patients who have two different notes or more. It needs {FEWEST_CHARTS} "
            f"such patients, and found {charts}. Add notes, or check the patient ids."
        )
