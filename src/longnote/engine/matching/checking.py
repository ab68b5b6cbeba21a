"""Check a corpus of any size: each note against its own chart, and then the suspects against all the others."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from longnote.engine.matching.reading import NoteReader
from longnote.engine.matching.search import CorpusSearch
from longnote.engine.matching.signatures import StoredSignatures
from longnote.io.compaction import compact
from longnote.io.store import Store
from longnote.matcher.evidence.extraction import OWN, RANDOM, SIMILAR
from longnote.matcher.inputs.filing import FiledNotes
from longnote.matcher.inputs.note_table import Block, NoteTable
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.note_scores import NoteScores, score_notes
from longnote.matcher.settings import MatcherParameters, Search
from longnote.schema import Indices, Scores
from longnote.sharding import ShardMap, row_batches

log = logging.getLogger(__name__)

# The whole corpus is searched for the notes that fit their chart worst: this many of a corpus, or this share.
_SUSPECTS, _LEAST_SHARE, _FEWEST_SUSPECTS = 16_384, 0.02, 32
_TRAINING_NOTES = 4096  # that are searched for too, so that the matcher learns how well others fit by chance
_CANDIDATES_AT_HAND = 4  # enough to give every note a suggestion
_NO_SWAPS = np.empty((0, SIMILAR.stop - RANDOM.start), int)


@dataclass(frozen=True)
class Checked:
    model: MatcherModel
    scored: NoteScores
    share_searched: float = 1  # of the notes
    signatures: str | None = None  # their name in the store


@dataclass(frozen=True)
class CorpusCheck:
    """The driver's part of an audit. It holds ids and scores, and the terms of a bounded number of notes."""

    reader: NoteReader
    note_table: NoteTable
    store: Store
    search: Search
    shard_map: ShardMap

    def fit_and_check(self, notes: Indices, suspected: Scores) -> Checked:
        """Fit a matcher, and check these notes. `suspected` is other evidence on each, as a log likelihood ratio."""
        of_every = np.zeros(len(self.note_table.notes))
        of_every[notes] = suspected
        checked = self._fit_and_check_all(of_every)
        if len(notes) == len(of_every):
            return checked
        return replace(checked, scored=checked.scored[np.isin(checked.scored.notes, notes)])

    def _fit_and_check_all(self, suspected: Scores) -> Checked:
        every, sample = np.arange(len(self.note_table.notes)), self.note_table.sample()
        log.info(f"Fitting the matcher on {len(sample):,} notes.")
        parameters = MatcherParameters()
        if len(sample) < len(every):
            model = MatcherModel.without_scorers(self._read(sample), parameters)
            model, training = self._with_first_fusion(model)
            return self.check(model, every, suspected, training)
        model, extractor, found = MatcherModel.fit(self._read(every), parameters, self.shard_map)
        signatures, block = StoredSignatures.open(self.store, model), self.note_table.block(every)
        signatures.put(block, extractor.index.signatures, signatures.missing(self.note_table))
        return Checked(
            model, score_notes(extractor, model.scorers, every, self.shard_map, found), 1, signatures.name
        )

    def _read(self, notes: Indices) -> FiledNotes:
        return self.reader.read_in_shards(self.note_table, notes, self.shard_map)

    def _with_first_fusion(self, model: MatcherModel) -> tuple[MatcherModel, tuple[Indices, Indices]]:
        """Fit the scorer within a sample. Also returns some of its notes and their swaps, for fitting it again."""
        filing = self._read(sample := self.note_table.sample(is_second=True))
        model, _, found = model.with_frequencies_of(filing.notes).completed_on(
            filing, MatcherParameters(), self.shard_map
        )
        usable = np.flatnonzero(found.has_support[:, OWN])
        rows = np.sort(np.random.default_rng(0).permutation(usable)[:_TRAINING_NOTES])
        charts = np.append(self.note_table.block(sample).charts, -1)
        return model, (sample[found.notes[rows]], charts[found.charts[rows, RANDOM.start : SIMILAR.stop]])

    def check(
        self,
        model: MatcherModel,
        notes: Indices,
        suspected: Scores,
        training: tuple[Indices, Indices] | None = None,
    ) -> Checked:
        """Check these notes. With `training`, some notes and their swaps, the scorer is fitted again at full size."""
        note_table, signatures = self.note_table, StoredSignatures.open(self.store, model)
        missing = signatures.missing(note_table)
        blocks = note_table.blocks(
            np.unique(np.concatenate([notes, missing, note_table.notes_of(note_table.owner[notes])]))
        )
        is_all_at_hand = len(blocks[0]) == len(note_table.notes)
        parameters = (
            MatcherParameters() if is_all_at_hand else MatcherParameters(candidates=_CANDIDATES_AT_HAND)
        )
        log.info(f"Comparing {len(notes):,} notes with their charts.")
        work = [(block, block.rows_of(notes), block.numbers[block.rows_of(missing)]) for block in blocks]
        search = CorpusSearch(self.reader, model, signatures)
        checked = Checked(
            model,
            NoteScores.joined(list(self.shard_map(_check_block, (search, parameters), work))),
            1,
            signatures.name,
        )
        compact(signatures.vector_set, self.shard_map)
        return checked if is_all_at_hand else self._search(search, checked, suspected, training)

    def _search(
        self,
        search: CorpusSearch,
        checked: Checked,
        suspected: Scores,
        training: tuple[Indices, Indices] | None,
    ) -> Checked:
        """Replace the scores of the suspects with those from a search of the whole corpus."""
        scored, model = checked.scored, checked.model
        misfit = np.where(suspected > 0, np.nan_to_num(scored.misfit), scored.misfit) + suspected
        checkable = np.flatnonzero(~np.isnan(misfit))
        share = 1 if self.search == "exact" else max(_SUSPECTS / len(self.note_table.notes), _LEAST_SHARE)
        count = min(max(round(share * len(checkable)), _FEWEST_SUSPECTS), len(checkable))
        suspects = scored.notes[checkable[np.argsort(-misfit[checkable], kind="stable")[:count]]]
        log.info(f"Searching all charts for the {count:,} notes that fit their own least.")
        learners, their_swaps = training or (suspects[:0], _NO_SWAPS)
        for rows in row_batches(count, max(count // max(round(count / _SUSPECTS), 1) + 1, 1)):
            notes = np.union1d(suspects[rows], learners)
            swaps = np.full((len(notes), _NO_SWAPS.shape[1]), -1)
            swaps[places := np.searchsorted(notes, learners)] = their_swaps
            found = search.compare(self.note_table, notes, swaps, self.shard_map)
            if len(learners):
                model = model.with_scorers(found[places], len(self.note_table.patient_ids))
                learners, their_swaps = learners[:0], _NO_SWAPS
            scored[np.searchsorted(scored.notes, notes)] = NoteScores.of(found, model.scorers)
        return replace(checked, model=model, share_searched=count / len(checkable) if count else 1)


def _check_block(
    shared: tuple[CorpusSearch, MatcherParameters], shard: tuple[Block, Indices, Indices]
) -> NoteScores:
    (search, parameters), (block, rows, unsigned) = shared, shard
    filing = search.reader.read(block)
    extractor = search.model.with_frequencies_of(filing.notes).extractor(filing, parameters)
    search.signatures.put(block, extractor.index.signatures, unsigned)
    return score_notes(extractor, search.model.scorers, rows).renumbered(block.numbers, block.charts)
