"""The audit's alerts, with their decisions as they stand now."""

import pandas as pd

from longnote.app.folder import Folder, small_database
from longnote.errors import InputError
from longnote.matcher.inputs.note_table import Block
from longnote.matcher.score_table import suspicion
from longnote.tasks.audit.decisions.intake import Intake
from longnote.tasks.audit.decisions.log import KEY, OPEN, DecisionLog
from longnote.tasks.audit.decisions.tables import FILING, decisions_on
from longnote.tasks.audit.files import ALERTS_FILE, REVIEW_FILE
from longnote.tasks.audit.review import note_dates


def current_log(folder: Folder) -> DecisionLog:
    """The log, with whatever was saved in review.csv until now."""

    def take_in() -> None:
        with small_database() as database:
            Intake(folder.root, database).save()

    saved_at = (folder.root / "audit").times_written().get(REVIEW_FILE)
    folder.kept("intake", ["audit"], take_in, saved_at)
    # `erase` publishes the corpus anew, and that drops the cache.
    return DecisionLog.read(folder.root, folder.kept("log files", ["ingest"], dict))


def current_alerts(folder: Folder, log: DecisionLog) -> pd.DataFrame:
    """The most suspect first. The note's labels are in columns whose names start with `label:`."""
    alerts = folder.kept("alerts", ["audit", "ingest"], lambda: _read_alerts(folder))
    return alerts.join(decisions_on(log, alerts)).fillna({"decision": OPEN})


def filing_of(folder: Folder, note_id: str) -> dict[str, str] | None:
    """A note's ids and `text_hash` as the corpus now has them."""
    notes = folder.notes()
    block = Block(notes[notes["note_id"] == note_id])
    return block.read(folder.corpus(), FILING).to_pylist()[0] if len(block) else None


def _read_alerts(folder: Folder) -> pd.DataFrame:
    file = folder.result("audit") / ALERTS_FILE
    if not file.exists():
        raise InputError(
            "An earlier release made this audit. Run `longnote audit` again; its decisions are kept."
        )
    alerts = file.read_table().to_pandas()
    notes = folder.notes()
    labels = list(folder.labels())
    block = Block(notes[notes["note_id"].isin(alerts["note_id"])])
    columns = [*FILING, "charttime", "chartdate", *labels]
    rows = block.read(folder.corpus(), columns).to_pandas() if len(block) else pd.DataFrame(columns=columns)
    described = rows[FILING].assign(note_date=note_dates(rows)).join(rows[labels].add_prefix("label:"))
    rate = (folder.summary("audit") or {})["settings"]["misfile_rate"]
    alerts = alerts.assign(suspicion=suspicion(alerts["log_ratio"].to_numpy(float), rate))
    found = alerts.merge(described, on=KEY)  # without the notes that have moved since
    return found.assign(rank=range(1, len(found) + 1))
