"""What an audit takes over from the one before it in the same folder."""

from dataclasses import dataclass

import pandas as pd

from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location

REVIEW, SCORES_FILE, DECISIONS_FILE = "review.csv", "scores.parquet", "decisions.parquet"
_EARLIER = "earlier"


@dataclass(frozen=True)
class History:
    folder: Location

    @property
    def summary(self) -> Summary | None:
        return read_summary(self.folder)

    @property
    def next_run(self) -> int:
        return (self.summary or {}).get("run", 0) + 1

    def table(self, name: str) -> pd.DataFrame | None:
        return (self.folder / name).read_table().to_pandas() if (self.folder / name).exists() else None

    def keep_lists(self, draft: Location) -> None:
        """The last list joins the earlier ones as it now is, with whatever a reviewer wrote in it."""
        for name in (self.folder / _EARLIER).files():
            (self.folder / _EARLIER / name).copy_to(draft / _EARLIER / name)
        if (summary := self.summary) and (self.folder / REVIEW).exists():
            name = f"review-{summary['run']:04d}-{summary['finished'][:10]}.csv"
            (self.folder / REVIEW).copy_to(draft / _EARLIER / name)
