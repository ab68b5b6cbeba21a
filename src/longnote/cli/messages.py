"""A command's result, in words."""

from datetime import timedelta

from rich.filesize import decimal

from longnote.outputs import Summary

_ADVICE = {
    "stale": "The corpus has changed since. Run it again; only what is new is computed.",
    "interrupted": "Run the same command again to resume.",
}


def nothing(summary: Summary) -> str:
    return ""


def embed(summary: Summary) -> str:
    if not summary.get("dry_run"):
        return ""
    disk = {name: decimal(size) for name, size in summary["disk_bytes"].items()}
    about = "about " if summary["is_sampled"] else ""
    return _aligned(
        {
            "Notes": f"{summary['notes']:,} of {summary['patients']:,} patients; {summary['notes_skipped']:,} skipped",
            "Tokens": f"{about}{summary['tokens']:,}; {summary['tokens_truncated']:,} would be cut off",
            "Repeated": f"{about}{summary['share_repeated']:.1%} of tokens, which are encoded once",
            "Work left": f"{summary['notes_left']:,} notes, {about}{summary['tokens_left']:,} tokens, "
            f"in {summary['precision']}; {summary['notes_reused']:,} notes are in the store",
            "Disk needed": "{total}: corpus {corpus}, store {store}, export {export}".format(**disk),
            "Time needed": _time_needed(summary),
        }
    )


def _time_needed(summary: Summary) -> str:
    if (seconds := summary["estimated_seconds"]) is None:
        return "unknown: a dry run can time only a GPU of its own machine"
    times = {name: timedelta(seconds=round(value)) for name, value in seconds.items()}
    workers = f"{summary['workers']:,} {summary['device'].upper()} worker{'s' * (summary['workers'] > 1)}"
    return f"about {times['total']} with {workers} like this machine's, of which encoding {times['encode']}"


def identify(summary: Summary) -> str:
    if summary.get("dry_run"):
        return _planned_study(summary)
    rows = [["Encoder", "Pooling", "Features", "Best classifier", "AUC"]]
    for row in summary["best"]:
        auc = _figures(row, " ± ", "auc", "auc_std")
        rows.append([row["encoder"], row["pooling"], row["features"], row["classifier"], auc])
    return _columns(rows)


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


def outcome(summary: Summary) -> str:
    if summary.get("dry_run"):
        left = f"Trials  {summary['trials']:,}, of which {summary['trials_left']:,} are left to run"
        flow = [{name: step[name] for name in ("rule", "examples", "patients")} for step in summary["flow"]]
        return "\n\n".join([_records(flow), _records(summary["splits"]), left])
    rows = [["Outcome", "Method", "AUROC", "95% interval"]]
    for row in summary["means"]:
        figures = [
            _figures(row, " ± ", "auroc", "auroc_std"),
            _figures(row, " to ", "auroc_low", "auroc_high"),
        ]
        rows.append([row["outcome"], row["method"], figures[0] or "failed", figures[1]])
    return _columns(rows)


def reproduce(summary: Summary) -> str:
    if not summary.get("dry_run"):
        return outcome(summary)
    rows = [
        [stage["stage"], "done" if stage["is_done"] else "to run", stage["work"], stage["folder"]]
        for stage in summary["stages"]
    ]
    return _columns([["Stage", "State", "Work", "Folder"], *rows])


def erase(summary: Summary) -> str:
    what = f"{summary['notes']:,} notes and {summary['vectors']:,} stored vectors"
    if summary["notes_set_aside"]:
        what += f", {summary['notes_set_aside']:,} notes that were set aside"
    folders = "".join(f"\n  {folder}" for folder in summary["folders"])
    listed = what + (f", and all that longnote wrote in:{folders}" if folders else ".")
    return (
        f"Deleted {listed}"
        if summary["confirmed"]
        else f"Nothing was deleted. With --confirm, these go: {listed}"
    )


def status(commands: dict[str, Summary]) -> str:
    return _aligned({command: _state(facts) for command, facts in commands.items()})


def demo(summary: Summary) -> str:
    out = summary["out"]
    found = "{alerts} alerts, with {found} of the {planted} misfiles that were planted".format(
        **summary["misfiles"]
    )
    return f"""
The notes were synthetic, so no figure here says anything about real ones. The results:

  {out}/embed/notes            a vector for each note
  {out}/embed/patients         a vector for each patient
  {out}/identify/report.html   which systems can tell whose note this is
  {out}/audit/report.html      {found}
  {out}/similar                each patient's nearest neighbours
  {out}/outcome/report.html    who stays on a ventilator, from the notes of the first 48 hours

To load them:

  import numpy as np, pandas as pd
  patients = pd.read_parquet({out + "/embed/patients"!r})
  vectors = np.stack(patients["vector"])"""


def _planned_study(summary: Summary) -> str:
    flow = [
        [step["rule"], f"{step['notes']:,}", f"{step['patients']:,}", step["status"]]
        for step in summary["flow"]
    ]
    if published := summary["published"]:
        flow.append(["(Published cohort)", f"{published['notes']:,}", f"{published['patients']:,}", ""])
    systems = [list(system.values()) for system in summary["systems"]]
    grid = summary["grid"]
    plan = {
        "Patients": ", ".join(f"{size:,} {name}" for name, size in summary["splits"].items()),
        "Features": ", ".join(grid["features"]),
        "Classifiers": ", ".join(grid["classifier"]),
        "Seeds": str(grid["seeds"]),
        "Trials": f"{summary['trials']:,}, of which {summary['trials_left']:,} are left to run",
    }
    tables = [[["Rule", "Notes", "Patients", ""], *flow], [["Encoder", "Model", "Pooling"], *systems]]
    return "\n\n".join([*map(_columns, tables), _aligned(plan)])


def _state(facts: Summary) -> str:
    sentences = [facts["state"] + "."]
    if facts["state"] in ("done", "stale"):
        counts = [
            name
            for name in ("notes", "patients", "notes_skipped", "trials", "trials_failed")
            if name in facts
        ]
        figures = ", ".join(f"{facts[name]:,} {name.replace('_', ' ')}" for name in counts)
        sentences.append(f"{figures}; finished {facts['finished']}.")
    if "notes_left" in facts:
        sentences.append(
            f"{facts['notes_stored']:,} notes are encoded, and {facts['notes_left']:,} are left."
        )
    sentences += [facts.get("error", ""), _ADVICE.get(facts["state"], "")]
    if facts.get("earlier_result"):
        sentences.append(f"The earlier result is intact ({facts['earlier_result']}).")
    return " ".join(filter(None, sentences))


def _figures(row: Summary, between: str, *names: str) -> str:
    return between.join(f"{row[name]:.3f}" for name in names if row[name] is not None)


def _records(rows: list[Summary]) -> str:
    cells = [[value if isinstance(value, str) else f"{value:,}" for value in row.values()] for row in rows]
    return _columns([[name.capitalize() for name in rows[0]], *cells])


def _aligned(lines: dict[str, str]) -> str:
    return _columns([list(line) for line in lines.items()])


def _columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
