"""A cohort's flow table: apply rules to a table one at a time, and count what each removes."""

from typing import Any

from longnote.io.database import Database


class Flow:
    """Applies exclusion rules to a DuckDB table, and keeps the counts after each in `steps`."""

    def __init__(self, database: Database, table: str, counts: dict[str, str], start: str) -> None:
        """`counts` maps what is counted, such as patients, to the SQL aggregate that counts it."""
        self.database, self.table, self.counts = database, table, counts
        self.steps: list[dict[str, Any]] = []
        self.record(start, "")

    def remove(self, rule: str, condition: str, *, is_on: bool = True) -> None:
        """Delete the rows that meet an SQL condition, unless the rule is off, and record the step."""
        if is_on:
            self.database.execute(f"DELETE FROM {self.table} WHERE {condition}")
        self.record(rule, "applied" if is_on else "off")

    def record(self, rule: str, status: str) -> None:
        """Add a step with what is left in the table, and what has gone since the step before."""
        values = self.database.execute(
            f"SELECT {', '.join(self.counts.values())} FROM {self.table}"
        ).fetchall()[0]
        left = dict(zip(self.counts, values, strict=True))
        before = self.steps[-1] if self.steps else left
        removed = {f"{name}_removed": before[name] - count for name, count in left.items()}
        self.steps.append({"rule": rule, "status": status, **removed, **left})
