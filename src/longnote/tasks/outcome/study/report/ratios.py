"""Hazard or odds ratios of the covariates, and of the notes' held-out score beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longnote.evaluation import regression
from longnote.reports.tables import with_interval
from longnote.schema import Scores
from longnote.tasks.outcome.kinds import OutcomeKind
from longnote.tasks.outcome.methods import COVARIATES
from longnote.tasks.outcome.study.report.variables import MISSING, RARE, is_category, named_levels
from longnote.tasks.outcome.study.results import TEXT_SCORE

NOTES, UNADJUSTED, REFERENCE = "(notes)", "unadjusted", "reference"
_EVENTS_PER_TERM = 10
_LEAST_REFERENCE_SHARE = 0.1
_ROUNDING = 1e-6
_REASONS = {
    regression.CONSTANT: "the term is the same for all who were tested",
    regression.COLLINEAR: "other terms say exactly the same, so their ratios cannot be told apart",
    regression.SEPARATED: "the ratio tends to 0 or infinity, as when nobody of a level had the event",
    regression.NOT_CONVERGED: "no best fit was found, as when one term orders the outcomes perfectly",
    regression.TOO_FEW: "there are too few patients or events for the model's terms",
}


@dataclass(frozen=True)
class _Term:
    variable: str
    level: str
    values: Scores
    is_group: bool = False  # 1 for its members, and 0 for the others
    is_reference: bool = False


def ratio_table(
    kind: OutcomeKind, tested: Mapping[str, pd.DataFrame], covariates: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """The ratio of each term in each `model`: alone, among the covariates, and with each method's score.

    `tested` has each method's test rows under one seed, and `covariates` a value for every example.
    """
    by_example = {method: rows.set_index("example").sort_index() for method, rows in tested.items()}
    rows = next(iter(by_example.values()))
    known = [_terms(name, values[rows.index], rows, kind) for name, values in covariates.items()]
    scores = {method: _score(method, own, kind) for method, own in by_example.items() if method != COVARIATES}
    models = [(UNADJUSTED, terms) for terms in (*([score] for score in scores.values()), *known)]
    together = [term for terms in known for term in terms]
    if together:
        models.append((COVARIATES, together))
        models += [(f"{COVARIATES} + {method}", [score, *together]) for method, score in scores.items()]
    return pd.DataFrame({"model": name} | line for name, terms in models for line in _fit(terms, rows, kind))


def shown_ratios(table: pd.DataFrame, kind: OutcomeKind) -> pd.DataFrame:
    """As a paper lays them out, with a column for each model."""
    cells = table.assign(cell=with_interval(table, "ratio", "ci_low", "ci_high", _ratio_text))
    cells["cell"] = cells["remark"].where(cells["remark"] != "", cells["cell"])
    lines = cells[cells["model"] == UNADJUSTED].set_index(["variable", "level"])
    columns = {
        model.capitalize(): own.set_index(["variable", "level"])["cell"].reindex(lines.index).fillna("")
        for model, own in cells.groupby("model", sort=False)
    }
    counts = {
        name.capitalize(): lines[name].map("{:,}".format) for name in ("examples", *kind.sizes(np.zeros(0)))
    }
    shown = pd.DataFrame(counts | columns).reset_index(names=["Variable", "Level"])
    return shown.assign(Variable=shown["Variable"].mask(shown["Variable"].duplicated(), ""))


def cautions(table: pd.DataFrame, rows: pd.DataFrame, kind: OutcomeKind) -> list[str]:
    """Why any ratio is absent, and whether the largest model has too many terms for the evidence."""
    remarks = set(table["remark"])
    found = [f"Where a cell says “{remark}”, {why}." for remark, why in _REASONS.items() if remark in remarks]
    adjusted = table[(table["model"] != UNADJUSTED) & (table["remark"] != REFERENCE)]
    terms = max(adjusted["model"].value_counts(), default=1)
    evidence = kind.count(rows["label"].to_numpy())
    if evidence < _EVENTS_PER_TERM * terms:
        found.append(
            f"There are {evidence:,} {kind.evidence} for {terms:,} term{'s' * (terms > 1)}. With fewer than "
            f"{_EVENTS_PER_TERM} a term, ratios tend to be too extreme."
        )
    return found


def _score(method: str, rows: pd.DataFrame, kind: OutcomeKind) -> _Term:
    """In standard deviations. Each fold's model has an intercept of its own, which is taken out."""
    score = rows[TEXT_SCORE] if TEXT_SCORE in rows else pd.Series(kind.log_ratios(rows), rows.index)
    score = score.astype(float)
    centred = score - (score.groupby(rows["fold"]).transform("mean") if "fold" in rows else score.mean())
    deviation = centred.std() if centred.std() > _ROUNDING else np.inf
    return _Term(NOTES, f"{method}, per SD", centred.to_numpy() / deviation)


def _terms(name: str, values: pd.Series, rows: pd.DataFrame, kind: OutcomeKind) -> list[_Term]:
    if is_category(values):
        levels = named_levels(values, rows["patient_id"])
        reference = _reference(levels, rows["label"], kind)
        return [
            _Term(name, level, (levels == level).to_numpy(float), True, level == reference)
            for level in levels.cat.categories
        ]
    # A round step of about one standard deviation, such as 10 years of age.
    step = 10.0 ** np.round(np.log10(values.std())) if values.nunique() > 1 else 1
    if (values.dropna() % 1 == 0).all():
        step = max(step, 1)
    terms = [_Term(name, f"per {step:,.12g}", (values - values.mean()).fillna(0).to_numpy() / step)]
    if values.isna().any():
        terms.append(_Term(name, MISSING, values.isna().to_numpy(float), True))
    return terms


def _reference(levels: pd.Series, labels: pd.Series, kind: OutcomeKind) -> str:
    """The first level that is not small, such as no or stage I. One without events would spoil the others' ratios."""
    shares = levels.value_counts(normalize=True)
    large = [level for level in levels.cat.categories if shares[level] >= _LEAST_REFERENCE_SHARE]
    order = sorted([*large, *shares.index], key=lambda level: level in (RARE, MISSING))
    return str(next((level for level in order if kind.count(labels[levels == level].to_numpy())), order[0]))


def _fit(terms: Sequence[_Term], rows: pd.DataFrame, kind: OutcomeKind) -> list[dict[str, Any]]:
    free = [term.values for term in terms if not term.is_reference]
    estimates = iter(kind.regress(np.column_stack(free), rows).itertuples() if free else ())
    lines = []
    for term in terms:
        labels = rows["label"].to_numpy()[term.values == 1 if term.is_group else slice(None)]
        line = {"variable": term.variable, "level": term.level, "examples": len(labels), **kind.sizes(labels)}
        if term.is_reference:
            line |= {"ratio": 1.0, "ci_low": np.nan, "ci_high": np.nan, "p": np.nan, "remark": REFERENCE}
        else:
            found = next(estimates)
            with np.errstate(over="ignore"):
                ratio, low, high = np.exp([found.coefficient, found.ci_low, found.ci_high])
            line |= {"ratio": ratio, "ci_low": low, "ci_high": high, "p": found.p, "remark": found.remark}
        lines.append(line)
    return lines


def _ratio_text(ratio: float) -> str:
    return "<0.01" if ratio < 0.005 else ">1,000" if ratio > 1000 else f"{ratio:.2f}"
