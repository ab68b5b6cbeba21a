"""What an audit takes over from the one before it in the same folder."""

import re
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location
from longnote.io.store import FINGERPRINT, Store, VectorSet
from longnote.matcher.decisions import REVIEW

_EARLIER = "earlier"


@dataclass(frozen=True)
class History:
    """The results of the last audit in a folder, if there was one."""

    folder: Location

    @cached_property
    def summary(self) -> Summary:
        return read_summary(self.folder) or {}

    @property
    def next_run(self) -> int:
        return self.summary.get("run", 0) + 1

    def table(self, name: str) -> pd.DataFrame | None:
        """One of the last audit's Parquet tables, or None."""
        return (self.folder / name).read_table().to_pandas() if (self.folder / name).exists() else None

    def keep_lists(self, draft: Location) -> None:
        """Copy the earlier review lists into the draft, the last one with whatever a reviewer wrote in it."""
        for name in (self.folder / _EARLIER).files():
            (self.folder / _EARLIER / name).copy_to(draft / _EARLIER / name)
        if self.summary and (self.folder / REVIEW).exists():
            name = f"review-{self.summary['run']:04d}-{self.summary['finished'][:10]}.csv"
            (self.folder / REVIEW).copy_to(draft / _EARLIER / name)

    def delete_signatures(self, store: Store, keeping: str | None) -> None:
        """Those of a matcher that was replaced, or every refit would leave another set in the store."""
        if (name := self.summary.get("signatures") or "") != keeping and re.fullmatch(FINGERPRINT, name):
            VectorSet(store.folder / "signatures" / name).delete()
