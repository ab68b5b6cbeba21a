"""The audit's alerts with their decisions as they stand now, including those that no audit has read yet."""

import pandas as pd

from longnote.app.folder import Folder, small_database
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError
from longnote.matcher.decisions import DECISIONS_FILE, KEY, OPEN, REVIEW, decisions_in
from longnote.matcher.inputs.note_table import Block
from longnote.matcher.journal import Journal
from longnote.matcher.score_table import suspicion
from longnote.tasks.audit.alerts import ALERTS_FILE
from longnote.tasks.audit.review import note_dates


def current_decisions(folder: Folder) -> pd.DataFrame:
    # The journal comes first: an audit deletes an entry only after it has published it.
    journal, audit = Journal.read(folder.root), folder.root / "audit"
    written = audit.times_written()

    def read() -> pd.DataFrame:
        with small_database() as database:
            return decisions_in(database, audit, SourceSettings())

    stored = folder.kept("decisions", ["audit"], read, written.get(REVIEW), written.get(DECISIONS_FILE))
    return journal.applied_to(stored)


def current_alerts(folder: Folder) -> pd.DataFrame:
    """The most suspect first. The note's labels are in columns whose names start with `label:`."""
    alerts = folder.kept("alerts", ["audit", "ingest"], lambda: _read_alerts(folder))
    return alerts.merge(current_decisions(folder), "left", KEY).fillna({"decision": OPEN})


def _read_alerts(folder: Folder) -> pd.DataFrame:
    if not (file := folder.result("audit") / ALERTS_FILE).exists():
        raise InputError(
            "An earlier release made this audit. Run `longnote audit` again; its decisions are kept."
        )
    alerts, notes, labels = file.read_table().to_pandas(), folder.notes(), list(folder.labels())
    block = Block(notes[notes["note_id"].isin(alerts["note_id"])])
    columns = [*KEY, "charttime", "chartdate", *labels]
    rows = block.read(folder.corpus(), columns).to_pandas() if len(block) else pd.DataFrame(columns=columns)
    described = rows[KEY].assign(note_date=note_dates(rows)).join(rows[labels].add_prefix("label:"))
    rate = (folder.summary("audit") or {})["settings"]["misfile_rate"]
    alerts = alerts.assign(suspicion=suspicion(alerts["log_ratio"].to_numpy(float), rate))
    found = alerts.merge(described, on=KEY)  # without the notes that have moved since
    return found.assign(rank=range(1, len(found) + 1))
