"""Fit the matcher, which scores how well notes fit the charts that they are filed in.

Patients fall into folds, and each fold has a metric and a scorer fitted on the others. So a note is always
judged by a model that has never seen its chart, also when a saved matcher meets its own corpus again.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from longnote.errors import InputError
from longnote.matcher.evidence.candidates import CandidateIndex, Signatures
from longnote.matcher.evidence.comparer import Comparer
from longnote.matcher.evidence.extraction import OWN, RANDOM, SIMILAR, ChartFeatures, FeatureExtractor
from longnote.matcher.evidence.features import FEATURES
from longnote.matcher.evidence.swaps import swap_charts
from longnote.matcher.inputs.filing import FOLDS, FiledNotes, shards
from longnote.matcher.inputs.notes import NO_PEERS, Charts, Notes
from longnote.matcher.scoring.scorer import INPUTS, Scorer, scenarios
from longnote.matcher.settings import MatcherParameters
from longnote.matcher.vectors.lexical import DocumentFrequency, PeerFrequency
from longnote.matcher.vectors.prepared import LEXICAL, PreparedNotes
from longnote.matcher.vectors.semantic import Basis, learn_metric
from longnote.schema import Floats, Indices, Scores, normalised
from longnote.sharding import ShardMap, in_process

FEWEST_CHARTS = 10

_MOST_SWAPS = 4000


class TooFewChartsError(InputError):
    pass


@dataclass(frozen=True)
class MatcherModel:
    """All that the matcher learns: a basis, document frequencies, and a metric and a scorer for each fold."""

    basis: Basis
    metrics: Floats  # by fold
    variances: Floats  # by fold: of unit vectors along each direction of its metric
    frequencies: dict[str, DocumentFrequency]
    among_peers: dict[str, PeerFrequency]  # empty if it was fitted without peers
    tokeniser: str  # with which it must be given its notes
    scorers: tuple[Scorer, ...] = ()  # by fold
    # Simulated swaps with "random" and "similar" charts, each judged by a scorer that never saw its note. A row holds
    # the log likelihood ratio, and the share of the filed notes that fit their own chart worse.
    swaps: dict[str, Scores] = field(default_factory=dict)
    # The median features of a note in its own chart.
    typical: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    mate_log_odds: float = -4.3  # see `NoteScores.explained_away`

    @classmethod
    def fit(
        cls, filing: FiledNotes, settings: MatcherParameters, shard_map: ShardMap = in_process
    ) -> tuple[Self, FeatureExtractor, ChartFeatures]:
        """Fit a model to notes as they are filed.

        It also returns the feature extractor that it built and the features of its training notes, so that
        scoring the same notes need not compute them again.
        """
        check_enough(int(np.sum(np.bincount(filing.owner[filing.sample()]) > 1)))
        return cls.without_scorers(filing, settings).completed_on(filing, settings, shard_map)

    def completed_on(
        self, filing: FiledNotes, settings: MatcherParameters, shard_map: ShardMap
    ) -> tuple[Self, FeatureExtractor, ChartFeatures]:
        """The rest of `fit`, after `without_scorers`. These may be other notes than that saw."""
        sample = filing.sample(is_second=True)
        extractor = self.extractor(filing, settings)
        swaps = swap_charts(extractor.index, sample, filing.notes.text_key[sample])
        work = [(sample[rows], swaps[rows]) for rows in shards(np.arange(len(sample)))]
        found = ChartFeatures.joined(list(shard_map(_with_swaps, extractor, work)))
        return self.with_scorers(found, len(filing.keys)), extractor, found

    @classmethod
    def without_scorers(cls, filing: FiledNotes, settings: MatcherParameters) -> Self:
        """The first stage of fitting: the basis, the metrics and the document frequencies."""
        sample = filing.sample()
        notes = filing.notes[sample]
        owner = filing.owner[sample]
        basis = Basis.fit(notes.terms["stems"], notes.vectors, settings.topics)
        vectors = basis(notes.terms["stems"], notes.vectors)
        metrics = [
            learn_metric(vectors[others], owner[others], settings.shrinkage, settings.emphasis)
            for others in _training_sets(filing.folds[owner])
        ]
        variances = np.stack([np.mean(normalised(vectors @ metric) ** 2, axis=0) for metric in metrics])
        terms = filing.notes.terms
        peers = filing.notes.peers
        frequencies = {kind: DocumentFrequency.of(terms[kind]) for kind in LEXICAL}
        among_peers = {
            kind: PeerFrequency.of(terms[kind], peers) for kind in LEXICAL if (peers != NO_PEERS).any()
        }
        return cls(basis, np.stack(metrics), variances, frequencies, among_peers, notes.tokeniser)

    @classmethod
    def indifferent(cls, filing: FiledNotes, settings: MatcherParameters) -> Self:
        """A model that favours no chart. It serves to find copies in a corpus too small to learn from."""
        zeros = np.zeros(len(FEATURES))
        cases = len(scenarios(False))
        scorers = (Scorer(zeros, 0, np.zeros((cases, INPUTS)), np.zeros(cases)),) * FOLDS
        return replace(
            cls.without_scorers(filing, settings), scorers=scorers, typical=zeros.astype(np.float32)
        )

    def with_scorers(self, found: ChartFeatures, charts: int) -> Self:
        """The second stage of fitting: each fold's scorer, and its scores of held-out simulated misfiles."""
        found = found[found.has_support[:, OWN]]
        check_enough(len(np.unique(found.charts[:, OWN])))
        with_peers = bool(self.among_peers)
        scorers = tuple(
            Scorer.fit(found[others], charts, with_peers) for others in _training_sets(found.folds)
        )
        by_fold = [(scorer, found[found.folds == fold]) for fold, scorer in enumerate(scorers)]
        misfits = np.sort(np.concatenate([scorer.as_filed(part)[:, 1] for scorer, part in by_fold]))
        swaps = {}
        for name, columns in {"random": RANDOM, "similar": SIMILAR}.items():
            rows = np.vstack([scorer.if_swapped(part, columns) for scorer, part in by_fold])
            if len(rows):
                rows[:, 1] = 1 - np.searchsorted(misfits, rows[:, 1]) / len(misfits)
                swaps[name] = np.random.default_rng(0).permutation(rows)[:_MOST_SWAPS]
        if not swaps:
            check_enough(0)
        return replace(self, scorers=scorers, swaps=swaps, typical=np.median(found.features[:, OWN], axis=0))

    def with_frequencies_of(self, notes: Notes) -> Self:
        """The same model, with document frequencies that know which terms have become common since."""
        return replace(
            self,
            frequencies={
                kind: DocumentFrequency.of(notes.terms[kind], self.frequencies.get(kind)) for kind in LEXICAL
            },
            among_peers={
                kind: PeerFrequency.of(notes.terms[kind], notes.peers, earlier)
                for kind, earlier in self.among_peers.items()
            },
        )

    def prepared(self, notes: Notes) -> PreparedNotes:
        assert notes.tokeniser == self.tokeniser
        vectors = self.basis(notes.terms["stems"], notes.vectors)
        return PreparedNotes.of(
            notes, vectors, self.metrics, self.variances, self.frequencies, self.among_peers
        )

    def extractor(self, filing: FiledNotes, settings: MatcherParameters) -> FeatureExtractor:
        """Prepare and index these notes, for comparing them with charts."""
        prepared = self.prepared(filing.notes)
        return FeatureExtractor(
            Comparer(prepared, Charts.of_owners(filing.owner)),
            CandidateIndex(Signatures.of(prepared, self.frequencies), filing.owner),
            filing.folds,
            settings.candidates // 2,
        )


def _with_swaps(extractor: FeatureExtractor, shard: tuple[Indices, Indices]) -> ChartFeatures:
    return extractor.extract(*shard)


def _training_sets(folds: Indices) -> list[np.ndarray]:
    """For each fold, the rows of the others. A corpus so small that it is all in one fold has no others."""
    return [folds != fold if (folds != fold).any() else folds == fold for fold in range(FOLDS)]


def check_enough(charts: int) -> None:
    """Raise `TooFewChartsError` unless this many charts are enough to fit on."""
    if charts < FEWEST_CHARTS:
        raise TooFewChartsError(
            f"The matcher learns from patients who have two different notes or more. It needs {FEWEST_CHARTS} "
            f"such patients, and found {charts}. Add notes, or check the patient ids."
        )
