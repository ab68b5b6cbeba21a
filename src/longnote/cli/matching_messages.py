"""The results of `audit` and `similar`, in words."""

from longnote.outputs import Summary


def audit(summary: Summary) -> str:
    estimate, rate = summary["estimate"], summary["settings"]["misfile_rate"]
    sentences = [f"Checked {summary['notes_checked']:,} notes; {summary['alerts']:,} to review."]
    if count := summary["notes_not_checkable"]:
        sentences.append(
            f"{count:,} could not be checked, as their chart holds no other note, or only copies."
        )
    if count := summary["alerts_dismissed"]:
        sentences.append(f"{count:,} dismissed alerts are left out.")
    if estimate["precision"] is not None:
        sentences.append(
            f"Estimated recall {estimate['recall']:.0%}; precision {estimate['precision']:.0%} "
            f"if {rate * 100:g}% of the notes are misfiled."
        )
    return "\n".join(sentences)


def similar(summary: Summary) -> str:
    if summary["nearest"] is not None:
        rows = [
            f"{row['rank']:>4}  {row['score']:>6.3f}  {row['neighbour_id']}" for row in summary["nearest"]
        ]
        return "\n".join(["Rank   Score  Patient", *rows])
    pairs = summary["duplicate_pairs"]
    return "" if pairs is None else f"Pairs of charts that may be one person: {pairs:,}, in duplicates.csv."
