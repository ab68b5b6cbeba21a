"""Each outcome's Table 1, ratios and curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from longnote.tasks.outcome.kinds import Outcome
from longnote.tasks.outcome.study.design import OutcomeDesign
from longnote.tasks.outcome.study.report.curves import Curves
from longnote.tasks.outcome.study.report.ratios import ratio_table
from longnote.tasks.outcome.study.report.table_one import table_one
from longnote.tasks.outcome.study.report.variables import read_variables
from longnote.tasks.outcome.study.results import Results

_CURVES = ("calibration", "calibration_slopes", "decision_curve", "kaplan_meier")


@dataclass(frozen=True)
class Findings:
    table_one: pd.DataFrame
    ratios: pd.DataFrame  # empty if the outcome is no event
    curves: Curves | None  # None if every method failed


def findings_of(design: OutcomeDesign, results: Results, outcomes: Sequence[Outcome]) -> dict[str, Findings]:
    """By outcome. They use the first seed alone, in which each tested example has one held-out prediction."""
    rows = design.examples.rows
    variables = read_variables(design.covariates, rows[results.groups.columns])
    covariates = {name: variables[name] for name in design.covariates}
    is_test = None if design.settings.folds else rows["patient_id"].isin(design.test_patients)
    found = {}
    for outcome in outcomes:
        tested = {method: own[own["seed"] == 0] for method, own in results.of_outcome(outcome.name).items()}
        found[outcome.name] = Findings(
            table_one(outcome, rows, variables, is_test),
            ratio_table(outcome.kind, tested, covariates)
            if tested and outcome.kind.ratio
            else pd.DataFrame(),
            Curves(outcome, tested) if tested else None,
        )
    return found


def joined_tables(findings: Mapping[str, Findings]) -> dict[str, pd.DataFrame]:
    """The tables of the CSV files, with every outcome that has one."""
    by_name: dict[str, list[pd.DataFrame]] = {}
    for outcome, found in findings.items():
        tables = {"table_one": found.table_one, "ratios": found.ratios}
        tables |= {name: getattr(found.curves, name) for name in _CURVES if found.curves}
        for name, table in tables.items():
            if not table.empty:
                by_name.setdefault(name, []).append(
                    table.assign(outcome=outcome)[["outcome", *table.columns]]
                )
    return {name: pd.concat(tables, ignore_index=True) for name, tables in by_name.items()}
