"""Say whether adapting helped, in the terminal and on a page."""

import pandas as pd

from longnote.io.outputs import Summary
from longnote.reports.pages import render
from longnote.reports.terminal import text_table
from longnote.settings import Settings


def result_lines(summary: Summary) -> str:
    """The figures, what they mean, and where the model is."""
    table = _table(summary).iloc[:, :3]
    return "\n".join(
        [
            f"Is a note's own chart the nearest among {summary['patients_held_out']:,} held-out patients?",
            text_table([list(table.columns), *table.to_numpy().tolist()]),
            _verdict(summary),
            f"Use it with --model {summary['folder']}/model. The report is {summary['folder']}/report.html.",
        ]
    )


def report_page(summary: Summary, settings: Settings) -> str:
    return render(
        "tasks/adapt/report.html",
        summary=summary,
        figures=_table(summary),
        verdict=_verdict(summary),
        settings=settings.model_dump(mode="json", exclude_defaults=True),
    )


def _table(summary: Summary) -> pd.DataFrame:
    names = {
        "tfidf": "TF-IDF",
        "before": "Before" if summary["model"] else "Before (random)",
        "after": "After",
    }
    return pd.DataFrame(
        {
            "Vectors": names[name],
            "Own chart first": f"{figures['first']:.1%}",
            "95% interval": "{:.1%} to {:.1%}".format(*figures["first_interval"]),
            "In the first ten": f"{figures['in_first_ten']:.1%}",
            "Mean reciprocal rank": f"{figures['mrr']:.3f}",
        }
        for name, figures in summary["own_chart"].items()
    )


def _verdict(summary: Summary) -> str:
    figures = summary["own_chart"]
    before = _comparison(*figures["before"]["lead_interval"])
    tfidf = _comparison(*figures["tfidf"]["lead_interval"])
    start = "it was before" if summary["model"] else "random vectors"
    verdict = f"On new patients, the adapted model is {before} {start}, and {tfidf} TF-IDF."
    if seen := summary["held_out_seen_before"]:
        verdict += f" But the model that it came from had seen {seen:,} of them, which flatters both."
    return verdict


def _comparison(low: float, high: float) -> str:
    if low > 0:
        return "better than"
    return "worse than" if high < 0 else "not clearly better or worse than"
