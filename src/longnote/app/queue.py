"""The audit's alerts as the corpus now has their notes, with their decisions as they stand now."""

import re

import pandas as pd

from longnote.app.folder import View, small_database
from longnote.corpus.filters import FilterSettings, label_key
from longnote.errors import InputError
from longnote.matcher.score_table import suspicion
from longnote.tasks.audit.alerts import within_budget
from longnote.tasks.audit.decisions.intake import Intake
from longnote.tasks.audit.decisions.log import CONFIRMED, DISMISSED, KEY, OPEN, DecisionLog
from longnote.tasks.audit.decisions.tables import FILING, decisions_on
from longnote.tasks.audit.files import ALERTS_FILE, DECISIONS_FILE, SCORES_FILE
from longnote.tasks.audit.review import note_dates, written_days

LABEL_COLUMN = "label:{}"

_FINDINGS = [
    "suspicion",
    "suggested_patient_id",
    "nearest_note_filed",
    "nearest_note_suggested",
    "carried_by_notes",
]
_EDITED = "This note was edited after the audit, so what the audit found no longer applies."
_GONE = "What the audit compared this note with has since been removed."
# Where the sentences of `explain` give an id.
_PATIENT_IN_EVIDENCE = re.compile(r"(?<= of )patient (.+?)(?=, and not of this one)")
_NOTE_IN_EVIDENCE = re.compile(r"(?:(?<=repeats )|(?<=with ))note (.+?) of the suggested chart")


def current_log(view: View) -> DecisionLog:
    """The log, with whatever was saved in review.csv until now."""

    def take_in() -> None:
        with small_database() as database:
            Intake(view.root, database).save()

    view.kept("intake", ["audit"], take_in, view.result("audit").times_written())
    return DecisionLog.read(view.root, view.kept("log files", ["ingest"], dict))


def current_alerts(view: View, log: DecisionLog) -> pd.DataFrame:
    """The most suspect first. One that `is_waiting` lies beyond the audit's budget, and nobody has decided it."""
    alerts = view.kept("alerts", ["audit", "ingest"], lambda: _read_alerts(view))
    alerts = alerts.join(decisions_on(log, alerts)).fillna({"decision": OPEN})
    return alerts.assign(is_waiting=alerts["is_waiting"] & alerts["decision"].eq(OPEN))


def fitting(view: View, alerts: pd.DataFrame, filters: FilterSettings) -> pd.DataFrame:
    """The alerts that pass the filters. A patient may be the filed, the suggested or the right one."""
    if filters.patient:
        patients = alerts[["patient_id", "suggested_patient_id", "right_patient_id"]]
        alerts = alerts[patients.isin(filters.patient).any(axis="columns")]
    if filters.since:
        alerts = alerts[alerts["note_day"] >= filters.since.isoformat()]
    if filters.until:
        alerts = alerts[alerts["note_day"] <= filters.until.isoformat()]
    for name, values in filters.wanted_labels(list(view.labels())).items():
        keys = alerts[LABEL_COLUMN.format(name)].map(label_key, na_action="ignore")
        alerts = alerts[keys.isin(map(label_key, values))]
    return alerts


def filing_of(view: View, note_id: str) -> pd.Series | None:
    """A note's ids and `text_hash` as the corpus now has them, unless it is gone or was entered in error."""
    found = _described(view, pd.Series([note_id]))
    return found.iloc[0] if len(found) else None


def _read_alerts(view: View) -> pd.DataFrame:
    folder = view.result("audit")
    if not (folder / ALERTS_FILE).exists():
        raise InputError(
            "An earlier release made this audit. Run `longnote audit` again; its decisions are kept."
        )
    settings = view.summaries["audit"]["settings"]
    audited = (folder / SCORES_FILE).read_table(FILING).to_pandas()
    alerts = (folder / ALERTS_FILE).read_table().to_pandas()
    alerts = alerts.merge(audited.rename(columns={"text_hash": "audited_text"}), on=KEY)
    alerts["suspicion"] = suspicion(alerts["log_ratio"].to_numpy(float), settings["misfile_rate"])
    alerts["is_waiting"] = _is_waiting(view, alerts, settings["budget"])

    notes = _described(view, pd.concat([alerts["note_id"], alerts["nearest_note_suggested"]]))
    alerts = alerts.merge(notes, on=KEY)  # without the notes that have moved since
    suggested = alerts["suggested_patient_id"]
    nearest = alerts["nearest_note_suggested"]
    has_lost_chart = suggested.isin(audited["patient_id"]) & ~suggested.isin(
        view.notes()["patient_id"].unique()
    )
    has_lost_note = nearest.notna() & ~nearest.isin(notes["note_id"])
    is_edited = alerts["text_hash"] != alerts["audited_text"]
    for is_outdated, reason in ((has_lost_chart | has_lost_note, _GONE), (is_edited, _EDITED)):
        alerts[_FINDINGS] = alerts[_FINDINGS].mask(is_outdated, axis="index")
        alerts["evidence"] = alerts["evidence"].mask(is_outdated, reason)

    days = notes.set_index("note_id")["note_day"].dropna()
    return alerts.assign(
        evidence_in_words=[_with_names(view, evidence, days) for evidence in alerts["evidence"].fillna("")],
        rank=range(1, len(alerts) + 1),
    )


def _is_waiting(view: View, alerts: pd.DataFrame, budget: int | None) -> pd.Series:
    """Which alerts the budget kept off the audit's list, given the decisions of that time."""
    published = (view.result("audit") / DECISIONS_FILE).read_table().to_pandas()
    then = alerts[KEY].merge(published.reindex(columns=[*FILING, "decision"]), on=KEY, how="left")
    is_same_text = then["text_hash"].isna() | (then["text_hash"] == alerts["audited_text"])
    is_confirmed = then["decision"][~(then["decision"].eq(DISMISSED) & is_same_text)].eq(CONFIRMED)
    is_waiting = pd.Series(~within_budget(is_confirmed.to_numpy(), budget), is_confirmed.index)
    return is_waiting.reindex(alerts.index, fill_value=False)


def _described(view: View, note_ids: pd.Series) -> pd.DataFrame:
    """The filing, time and labels of those of these notes that are in a chart."""
    places = view.notes()
    labels = list(dict.fromkeys(["category", *view.labels()]))
    columns = [*FILING, "is_error", "charttime", "chartdate", *labels]
    rows = view.read_notes(places[places["note_id"].isin(note_ids)], columns)
    rows = rows[~rows["is_error"].eq(True)]
    described = rows[FILING].assign(note_date=note_dates(rows, view.is_utc()), note_day=written_days(rows))
    return described.join(rows[labels].rename(columns=LABEL_COLUMN.format))


def _with_names(view: View, evidence: str, days: pd.Series) -> str:
    """The evidence, with a name for each patient's id and a day for each note's."""

    def name_note(found: re.Match[str]) -> str:
        return f"the suggested chart's note of {days[found[1]]}" if found[1] in days.index else found[0]

    evidence = _NOTE_IN_EVIDENCE.sub(name_note, evidence)
    return _PATIENT_IN_EVIDENCE.sub(
        lambda found: view.people().known(found[1]).get("name", found[0]), evidence
    )
