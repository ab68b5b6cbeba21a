"""What an audit takes over from the one before it in the same folder."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.outputs import Summary, read_summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.io.store import FINGERPRINT, Store, VectorSet
from longnote.matcher.registration.table import read_patients
from longnote.matcher.saving import load_matcher
from longnote.tasks.audit.files import EARLIER, REVIEW_FILE
from longnote.tasks.audit.settings import AuditSettings

log = logging.getLogger(__name__)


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

    def inherited_by(self, settings: AuditSettings, scratch: Location) -> AuditSettings:
        """The settings, with the last audit's registration table, peers and language model where they name none."""
        if not settings.refit and settings.fitted is None:
            settings = settings.model_copy(update={"fitted": self._matcher_folder().uri})
        if not settings.inherit:
            return settings
        last = self._last_settings()
        inherited = _fitted_alike(last, settings) if last and settings.fitted is None else {}
        if settings.patients is None and last.get("patients") is not None:
            _check_readable(last["patients"], settings, scratch)
            log.info("Using the last audit's registration table, %s.", last["patients"])
            inherited["patients"] = last["patients"]
        return settings.model_copy(update=inherited)

    def keep_settings(self) -> None:
        """Let the next audit inherit although these results are deleted. The settings name no patient."""
        with suppress(InputError):  # a damaged matcher must not stop an erasure
            Records(self.folder.parent).kept_settings("audit").write_json(self._last_settings())

    def _matcher_folder(self) -> Location:
        if not self.summary:
            raise InputError(
                f"{self.folder.parent} holds no audit whose matcher could be used. Run `longnote audit` there "
                "first, or give --fitted."
            )
        return self.folder / "model"

    def _last_settings(self) -> dict[str, Any]:
        if not self.summary:
            kept = Records(self.folder.parent).kept_settings("audit")
            return kept.read_json() if kept.exists() else {}
        try:
            fitted = load_matcher(self.folder / "model")[1]
        except InputError:
            raise InputError(
                f"The last audit's matcher in {self.folder} cannot be read. Give --no-inherit to start anew."
            ) from None
        return {
            "patients": self.summary.get("settings", {}).get("patients"),
            "peer_columns": fitted.get("peer_columns", []),
            "language": fitted["language"],
            "model": fitted["model"],
        }

    def table(self, name: str) -> pd.DataFrame | None:
        """One of the last audit's Parquet tables, or None."""
        return (self.folder / name).read_table().to_pandas() if (self.folder / name).exists() else None

    def keep_lists(self, draft: Location) -> None:
        """Copy the earlier review lists into the draft, the last one with whatever a reviewer wrote in it."""
        for name in (self.folder / EARLIER).files():
            (self.folder / EARLIER / name).copy_to(draft / EARLIER / name)
        if self.summary and (self.folder / REVIEW_FILE).exists():
            name = f"review-{self.summary['run']:04d}-{self.summary['finished'][:10]}.csv"
            (self.folder / REVIEW_FILE).copy_to(draft / EARLIER / name)

    def delete_signatures(self, store: Store, keeping: str | None) -> None:
        """Those of a matcher that was replaced, or every refit would leave another set in the store."""
        if (name := self.summary.get("signatures") or "") != keeping and re.fullmatch(FINGERPRINT, name):
            VectorSet(store.folder / "signatures" / name).delete()


def _fitted_alike(last: dict[str, Any], settings: AuditSettings) -> dict[str, Any]:
    inherited: dict[str, Any] = {}
    if not settings.peer_column:
        inherited["peer_column"] = tuple(last["peer_columns"])
    if "language" in settings.model_fields_set and settings.language != last["language"]:
        return inherited  # another language has its own default model
    return inherited | {"language": last["language"], "model": settings.model or last["model"]}


def _check_readable(patients: str, settings: AuditSettings, scratch: Location) -> None:
    try:
        with open_database(scratch, settings.memory_gb) as database:
            read_patients(database, patients, settings)
    except InputError:
        raise InputError(
            f"The last audit's registration table, {patients}, cannot be read as it was. "
            "Give it as --patients, or give --no-inherit to audit without it."
        ) from None
