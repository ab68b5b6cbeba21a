"""The audit's report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.reports.pages import render, write_report
from longnote.reports.tables import as_records
from longnote.tasks.audit.settings import AuditSettings

_MOST_SHOWN = 500


def write_list(
    alerts: pd.DataFrame,
    summary: Summary,
    settings: AuditSettings,
    typical: Mapping[str, Any],
    folder: Location,
) -> None:
    """Write review.csv and report.html. `typical` holds each similarity of a usual note to its own chart."""
    estimates = pd.DataFrame(
        [f"{row['budget']:,}", f"{row['recall']:.0%}", f"{row['precision']:.0%}"]
        for row in summary["estimates"]
    )
    page = render(
        "tasks/audit/report.html",
        summary=summary,
        settings=settings,
        alerts=as_records(alerts.head(_MOST_SHOWN)),
        typical=typical,
        estimates=estimates.rename(
            columns=dict(enumerate(["Notes read", "Misfiles found", "Alerts that are right"]))
        ),
    )
    write_report(folder, page, {"review": alerts}, {})
