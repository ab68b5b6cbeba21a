"""The queue of alerts. One stays in it until its note has moved, and is listed until it is dismissed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.schema import Indices
from longnote.tasks.audit.decisions.log import CONFIRMED, DISMISSED, KEY, DecisionLog
from longnote.tasks.audit.decisions.tables import decisions_on, entry_table
from longnote.tasks.audit.files import ALERTS_FILE
from longnote.tasks.audit.history import History
from longnote.tasks.audit.settings import AuditSettings

_CRITERIA = ("threshold", "budget", "misfile_rate")


@dataclass(frozen=True)
class Queue:
    """The alerts that an audit begins with, and the decisions that stand, by note number."""

    alerts: pd.DataFrame
    decisions: pd.DataFrame
    corrected: Indices  # the notes that were confirmed under another patient, and have been moved since
    settings: AuditSettings
    has_new_criteria: bool

    @classmethod
    def open(
        cls,
        history: History,
        log: DecisionLog,
        note_table: NoteTable,
        earlier: pd.DataFrame | None,
        settings: AuditSettings,
    ) -> Self:
        """`earlier` holds the scores of the notes that are as the last audit saw them."""
        alerts = history.table(ALERTS_FILE)
        if alerts is None:
            alerts = note_table.notes[KEY].head(0).assign(first_run=0, log_ratio=np.nan)
        decisions = decisions_on(log, note_table.notes).drop(columns="has_lapsed")
        alerts = _still_filed(alerts, note_table)
        # A note with a new text is an alert again only if that text makes it one, or if it was confirmed.
        is_unchanged = alerts.index.isin([] if earlier is None else earlier.index)
        alerts = alerts[is_unchanged | decisions["decision"].reindex(alerts.index).eq(CONFIRMED)]
        before = history.summary.get("settings", {})
        has_new_criteria = any(before.get(name) != getattr(settings, name) for name in _CRITERIA)
        return cls(alerts, decisions, _corrected(log, note_table), settings, has_new_criteria)

    @property
    def cut(self) -> float:
        """The log likelihood ratio at the threshold."""
        return float(logit(self.settings.threshold) - logit(self.settings.misfile_rate))

    def decided(self, decision: str) -> Indices:
        return self.decisions.index[self.decisions["decision"] == decision].to_numpy()

    def to_check_again(self, note_table: NoteTable, new: Indices, earlier: pd.DataFrame | None) -> Indices:
        """The alerts whose chart has grown, and the notes that ought to be alerts but have no row in the queue."""
        alerts = self.alerts.index.to_numpy()
        due = np.empty(0, int) if earlier is None else self._most_suspect(earlier["suspicion"])
        grown = alerts[np.isin(note_table.owner[alerts], note_table.owner[new])]
        lacking = np.setdiff1d(np.union1d(due, self.decided(CONFIRMED)), alerts)
        return np.setdiff1d(np.union1d(grown, lacking), self.decided(DISMISSED)).astype(int)

    def _most_suspect(self, suspicions: pd.Series) -> Indices:
        """The notes that reach the threshold, and as many as fill the budget."""
        left = suspicions.dropna().drop(self.decided(DISMISSED), errors="ignore")
        filling = left.drop(self.corrected, errors="ignore").nlargest(self.settings.budget or 0)
        return np.union1d(left.index[left >= self.settings.threshold], filling.index)

    def ranked(self, scored: NoteScores) -> Indices:
        """The rows of the notes that could be listed, the most suspect first."""
        rows = np.flatnonzero(~np.isnan(scored.log_ratio) & ~np.isin(scored.notes, self.decided(DISMISSED)))
        return rows[np.argsort(-scored.log_ratio[rows], kind="stable")]

    def alerts_among(self, scored: NoteScores) -> NoteScores:
        """Those of the notes just checked that belong in the queue."""
        # Whoever changes the threshold or the budget wants the notes judged by the new one.
        staying = (
            self.decided(CONFIRMED)
            if self.has_new_criteria
            else np.union1d(self.decided(CONFIRMED), self.alerts.index)
        )
        is_alert = (scored.log_ratio >= self.cut) | np.isin(scored.notes, staying)
        is_alert[self._filling_the_budget(scored)] = True
        return scored[is_alert]

    def _filling_the_budget(self, scored: NoteScores) -> Indices:
        """The rows that are within the budget. They vie with the alerts that were not checked this time."""
        rows = self.ranked(scored)
        rows = rows[~np.isin(scored.notes[rows], self.corrected)]
        others = self.alerts["log_ratio"].drop([*scored.notes, *self.decided(DISMISSED)], errors="ignore")
        ahead = np.searchsorted(np.sort(-others.dropna()), -scored.log_ratio[rows], side="right")
        return rows[np.arange(len(rows)) + ahead < (self.settings.budget or 0)]

    def updated(self, checked: Indices, found: pd.DataFrame, run: int) -> pd.DataFrame:
        """The new queue, the most suspect first: the alerts `found`, and the earlier ones that were not checked."""
        found = found.assign(first_run=self.alerts["first_run"].reindex(found.index, fill_value=run))
        others = self.alerts.drop(checked, errors="ignore")
        queue = pd.concat([found, others]) if len(others) else found
        return queue.sort_index().sort_values("log_ratio", ascending=False, kind="stable")

    def listed(self, queue: pd.DataFrame) -> pd.DataFrame:
        """The alerts to read, with their decisions."""
        table = queue.drop(self.decided(DISMISSED), errors="ignore")
        table = table[within_budget(table.index.isin(self.decided(CONFIRMED)), self.settings.budget)]
        return table.join(self.decisions)


def within_budget(is_confirmed: NDArray[np.bool_], budget: int | None) -> NDArray[np.bool_]:
    """Which alerts are listed, given the most suspect first. A budget never pushes a confirmed one off the list."""
    if budget is None:
        return np.ones(len(is_confirmed), bool)
    return is_confirmed | (np.cumsum(~is_confirmed) <= budget - is_confirmed.sum())


def _corrected(log: DecisionLog, note_table: NoteTable) -> Indices:
    confirmed = entry_table(entry for entry in log.standing() if entry.decision == CONFIRMED).to_pandas()
    numbers = note_table.numbers_of(confirmed["note_id"])
    return np.setdiff1d(numbers[numbers >= 0], _still_filed(confirmed, note_table).index)


def _still_filed(table: pd.DataFrame, note_table: NoteTable) -> pd.DataFrame:
    """The rows whose note is still under the same patient, indexed by its number."""
    table = table.set_axis(note_table.numbers_of(table["note_id"]))
    table = table[table.index >= 0]
    return table[
        table["patient_id"].to_numpy() == note_table.notes["patient_id"].iloc[table.index].to_numpy()
    ]
