"""A command's result, in words."""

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
        }
    )


def status(commands: dict[str, Summary]) -> str:
    return _aligned({command: _state(facts) for command, facts in commands.items()})


def demo(summary: Summary) -> str:
    out = summary["out"]
    return f"""
The notes were synthetic, so no figure here says anything about real ones. The results:

  {out}/embed/notes      a vector for each note
  {out}/embed/patients   a vector for each patient

To load them:

  import numpy as np, pandas as pd
  patients = pd.read_parquet({out + "/embed/patients"!r})
  vectors = np.stack(patients["vector"])"""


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


def _aligned(lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join(f"{label:<{width}}  {text}" for label, text in lines.items())
