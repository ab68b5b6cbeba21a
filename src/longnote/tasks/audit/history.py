"""What an audit takes over from the one before it in the same folder."""

from dataclasses import dataclass

import pandas as pd

from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location

REVIEW, SCORES_FILE, DECISIONS_FILE = "review.csv", "scores.parquet", "decisions.parquet"
_EARLIER = "earlier"


@dataclass(frozen=True)
class History:
    """The results of the last audit in a folder, if there was one."""

    folder: Location

    @property
    def summary(self) -> Summary | None:
        return read_summary(self.folder)

    @property
    def next_run(self) -> int:
        return (self.summary or {}).get("run", 0) + 1

    def table(self, name: str) -> pd.DataFrame | None:
        """One of the last audit's Parquet tables, or None."""
        return (self.folder / name).read_table().to_pandas() if (self.folder / name).exists() else None

    def keep_lists(self, draft: Location) -> None:
        """Copy the earlier review lists into the draft, the last one with whatever a reviewer wrote in it."""
        for name in (self.folder / _EARLIER).files():
            (self.folder / _EARLIER / name).copy_to(draft / _EARLIER / name)
        if (summary := self.summary) and (self.folder / REVIEW).exists():
            name = f"review-{summary['run']:04d}-{summary['finished'][:10]}.csv"
            (self.folder / REVIEW).copy_to(draft / _EARLIER / name)
