"""The reviewer's list: which notes are on it, and the evidence for each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from longnote.matcher.evidence import CONTRADICTIONS, FEATURES, MEANING_SCALE, SIMILARITIES
from longnote.matcher.note_table import NoteTable
from longnote.matcher.score_table import suspicion
from longnote.matcher.scoring import NoteScores
from longnote.schema import Floats, Scores
from longnote.tasks.audit.decisions import DISMISSED
from longnote.tasks.audit.estimates import Estimator
from longnote.tasks.audit.settings import AuditSettings


@dataclass(frozen=True)
class Review:
    """An audit's alerts, with their evidence and their estimated recall and precision."""

    listed: NoteScores  # the most suspect first
    table: pd.DataFrame
    dismissed: int  # alerts that were left out
    estimate: dict[str, float | None]
    estimates: list[dict[str, float | None]]  # for other budgets

    @classmethod
    def of(
        cls,
        note_table: NoteTable,
        scored: NoteScores,
        swaps: Scores,
        decisions: pd.DataFrame,
        options: AuditSettings,
    ) -> Self:
        """List the notes above the threshold or within the budget, leaving out those that were dismissed."""
        decision = note_table.notes.merge(decisions, "left", ["note_id", "patient_id"])["decision"].fillna("")
        is_dismissed = (decision == DISMISSED).to_numpy()[scored.notes]
        cut = float(logit(options.threshold) - logit(options.misfile_rate))
        ranked = scored[~np.isnan(scored.log_ratio) & ~is_dismissed]
        ranked = ranked[np.argsort(-ranked.log_ratio, kind="stable")]
        count = min(options.budget or int(np.sum(ranked.log_ratio >= cut)), len(ranked.notes))
        listed, estimator = ranked[np.arange(count)], Estimator(ranked.log_ratio, swaps, options.misfile_rate)
        return cls(
            listed,
            _table(note_table, listed, decision.to_numpy()[listed.notes], options.misfile_rate),
            int(np.sum(scored.log_ratio[is_dismissed] >= cut)),
            estimator.at(count, None if options.budget else cut),
            estimator.at_usual_budgets(),
        )


def similarities(features: Floats) -> dict[str, Scores]:
    """Each similarity's mean, as a reader sees it: a cosine for meaning, else standard deviations above chance."""
    means = {name: features[..., FEATURES.index(name)].astype(float) for name in SIMILARITIES}
    means["meaning"] = means["meaning"] / MEANING_SCALE
    return {name: np.round(values, 2 if name == "meaning" else 1) + 0.0 for name, values in means.items()}


def _table(
    note_table: NoteTable, listed: NoteScores, decisions: np.ndarray, misfile_rate: float
) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "rank": np.arange(1, len(listed.notes) + 1),
            "note_id": note_table.notes_at(listed.notes),
            "patient_id": note_table.patients_at(listed.charts[:, 0]),
            "suspicion": suspicion(listed.log_ratio, misfile_rate).round(4),
            "suggested_patient_id": note_table.patients_at(listed.charts[:, 1]),
            "decision": decisions,
            "evidence": [_in_words(*row) for row in zip(listed.features, listed.scores, strict=True)],
            "nearest_note_filed": note_table.notes_at(listed.nearest[:, 0]),
            "nearest_note_suggested": note_table.notes_at(listed.nearest[:, 1]),
            "copy_in_patient_id": note_table.patients_at(listed.copies[:, 0]),
        }
    )
    for name, values in similarities(listed.features).items():
        table[f"{name}_filed"] = values[:, 0]
        table[f"{name}_suggested"] = np.where(listed.charts[:, 1] >= 0, values[:, 1], np.nan)
    return table


def _in_words(features: Floats, scores: Scores) -> str:
    filed, suggested, runner_up = scores[:3]
    sentences = [
        f"Its {name} contradicts the chart."
        for name in CONTRADICTIONS
        if features[0, FEATURES.index(name)] < -0.3
    ]
    if suggested <= filed:
        return " ".join([*sentences, "No other chart fits better."])
    # By a standard deviation at least.
    closer = [name for i, name in enumerate(SIMILARITIES) if features[1, i] > features[0, i] + 1]
    sentences.append("The suggested chart fits better" + (f" in {', '.join(closer)}." if closer else "."))
    if suggested - runner_up < 1:
        sentences.append("Another fits about as well, so the suggestion is unsure.")
    return " ".join(sentences)
