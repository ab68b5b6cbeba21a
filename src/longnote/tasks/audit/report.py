"""The audit's result in words, and its report."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from longnote.errors import list_labels
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.reports.pages import render, write_report
from longnote.reports.tables import as_records
from longnote.tasks.audit.settings import AuditSettings

_MOST_SHOWN = 500
_LOW_RECALL, _WORTH_READING = 0.5, 0.1


def findings(summary: Summary, misfile_rate: float) -> tuple[list[str], list[str]]:
    """The sentences on what was checked, and those on what a review would find."""
    checked, alerts, unchecked = (
        summary[name] for name in ("notes_checked", "alerts", "notes_not_checkable")
    )
    earlier = alerts - summary["alerts_new"]
    counts = [
        f"Checked {checked:,} notes; {alerts:,} to review"
        + (f", {earlier:,} of them from earlier runs." if earlier else ".")
    ]
    if unchecked:
        counts.append(
            f"{unchecked:,} notes ({_percent(unchecked / (checked + unchecked))}) could not be checked, as their chart "
            "holds no other note, or only copies."
        )
    if count := summary["alerts_waiting"]:
        counts.append(f"{count:,} more alerts do not fit the budget, and wait for a later list.")
    if count := summary["alerts_dismissed"]:
        counts.append(f"{count:,} dismissed alerts are left out.")
    if clashes := summary["decisions_clashed"]:
        counts.append(
            f"{len(clashes):,} decisions replaced one that their reviewer had not seen, on notes such as "
            f"{list_labels(clashes, 5)}. The review page shows both."
        )
    if traits := summary["distrusted_traits"]:
        counts.append(
            f"The {' and the '.join(traits)} in many notes disagreed with --patients, and so counted for little. "
            "Check the table, and whether the notes were de-identified."
        )
    return counts, _estimates(summary, misfile_rate) if summary["estimate"]["recall"] is not None else []


def _kinds(summary: Summary) -> dict[str, str]:
    """The swaps that were simulated, the harder first."""
    similar = "a peer's patient" if summary["peer_columns"] else "a look-alike patient"
    kinds = {"recall_similar": similar, "recall_random": "a random patient"}
    known = {name: words for name, words in kinds.items() if summary["estimate"][name] is not None}
    return dict(sorted(known.items(), key=lambda item: summary["estimate"][item[0]]))


def _estimates(summary: Summary, misfile_rate: float) -> list[str]:
    estimate, kinds = summary["estimate"], _kinds(summary)

    def recalls(row: Mapping[str, float]) -> str:
        return ", and ".join(
            f"{_percent(row[name])} of notes filed under {words}" for name, words in kinds.items()
        )

    sentences = [f"Estimated recall: {recalls(estimate)}."]
    if estimate["precision"] is not None:
        assumed = f"if {misfile_rate * 100:g}% of the notes are misfiled"
        sentences.append(f"Estimated precision: {_percent(estimate['precision'])}, {assumed}.")
    # The swaps that the user expects are among peers if there are any, and otherwise at random.
    expected = "recall_similar" if summary["peer_columns"] and "recall_similar" in kinds else "recall_random"
    expected = expected if estimate[expected] < _LOW_RECALL else "recall"
    better = [row for row in summary["estimates"] if row[expected] >= estimate[expected] + _WORTH_READING]
    if estimate["recall"] < _LOW_RECALL:
        sentences.append(
            f"This list would miss most notes filed under {kinds.get(expected, next(iter(kinds.values())))}."
        )
        if better:
            row = next((row for row in better if row[expected] >= _LOW_RECALL), better[-1])
            # The estimates are of the notes that this run checked, but a budget also covers earlier alerts.
            budget = row["budget"] + max(summary["alerts"] - estimate["budget"], 0)
            sentences[-1] += f" With --budget {budget}, it would hold {recalls(row)}."
    return sentences


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else "over 99%" if share >= 0.995 else f"{share:.0%}"


def write_list(
    alerts: pd.DataFrame,
    kept: Sequence[str],
    summary: Summary,
    settings: AuditSettings,
    typical: Mapping[str, Any],
    folder: Location,
) -> None:
    """Write review.csv and report.html. `typical` holds each similarity of a usual note to its own chart."""
    estimates = pd.DataFrame(
        {
            "Notes read": f"{row['budget']:,}" + (" (this list)" if row == summary["estimate"] else ""),
            **{
                f"Found, of those under {words}": _percent(row[name])
                for name, words in _kinds(summary).items()
            },
            "Alerts that are right": _percent(row["precision"]),
        }
        for row in summary["estimates"]
    )
    page = render(
        "tasks/audit/report.html",
        summary=summary,
        settings=settings,
        findings=findings(summary, settings.misfile_rate),
        alerts=as_records(alerts.head(_MOST_SHOWN)),
        kept=kept,
        typical=typical,
        estimates=estimates,
    )
    write_report(folder, page, {"review": alerts}, {})
