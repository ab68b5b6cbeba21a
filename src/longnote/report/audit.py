"""The audit's report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from longnote.outputs import Summary
from longnote.report.pages import render

_MOST_SHOWN = 500


def audit_report(alerts: pd.DataFrame, summary: Summary, typical: Mapping[str, Any]) -> str:
    """`alerts` is review.csv, and `typical` holds each similarity of a note to its own chart."""
    shown = alerts.head(_MOST_SHOWN).astype(object)
    estimates = pd.DataFrame(
        [f"{row['budget']:,}", f"{row['recall']:.0%}", f"{row['precision']:.0%}"]
        for row in summary["estimates"]
    )
    return render(
        "audit.html",
        summary=summary,
        settings=summary["settings"],
        alerts=shown.where(shown.notna(), None).to_dict("records"),
        typical=typical,
        estimates=estimates.rename(
            columns=dict(enumerate(["Notes read", "Misfiles found", "Alerts that are right"]))
        ),
    )
