"""The cohort of the paper's section 3: its rules in order, and what each removed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from longnote.corpus.flow import Flow
from longnote.corpus.parts import CHART_ORDER, Corpus
from longnote.corpus.tables.values import in_categories
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, scalar
from longnote.io.storage import Location
from longnote.schema import Indices
from longnote.tasks.identify.cleaning import CLEANING_RULE, remove_copies, remove_marks
from longnote.tasks.identify.settings import InclusionSettings

_CONTAINED = """note_id IN (
    WITH crowded AS (
        SELECT note_id, patient_id, charttime, trim(text, ' ' || chr(9) || chr(10) || chr(13)) AS body FROM notes
        SEMI JOIN (SELECT patient_id, charttime FROM notes GROUP BY ALL HAVING count(*) > 1)
        USING (patient_id, charttime))
    SELECT short.note_id FROM crowded AS short JOIN crowded AS long USING (patient_id, charttime)
    WHERE strlen(short.body) < strlen(long.body) AND contains(long.body, short.body))
"""
_DUPLICATE = f"""note_id IN (
    SELECT note_id FROM notes
    QUALIFY row_number() OVER (PARTITION BY patient_id, text_hash ORDER BY {CHART_ORDER}) > 1)
"""
_CHART_SIZES = "(SELECT patient_id, count(*) AS size FROM notes GROUP BY ALL)"


@dataclass(frozen=True)
class Cohort:
    """The notes and patients that meet the study's inclusion rules.

    Notes are numbered in the corpus's order, so each chart is a run of numbers in time order.
    """

    corpus: Corpus
    digest: str
    note_ids: list[str]
    patient_ids: list[str]
    starts: Indices  # each chart's first note, then the number of notes
    undated_notes: int

    @classmethod
    def of(cls, corpus: Corpus, digest: str) -> Self:
        notes = corpus.scan(["note_id", "patient_id", "available_time"]).read_all()
        owners = notes["patient_id"].to_numpy()
        starts = np.flatnonzero(np.append(True, owners[1:] != owners[:-1]))
        return cls(
            corpus,
            digest,
            notes["note_id"].to_pylist(),
            owners[starts].tolist(),
            np.append(starts, len(notes)),
            notes["available_time"].null_count,
        )

    def chart(self, patient: int) -> Indices:
        """The numbers of a patient's notes, in time order."""
        return np.arange(self.starts[patient], self.starts[patient + 1])

    def texts(self, patients: Indices | None = None) -> Iterator[str]:
        """The text of every note, or of these patients' notes, in order."""
        wanted = None if patients is None else {self.patient_ids[patient] for patient in patients}
        for batch in self.corpus.scan(["patient_id", "text"]):
            for patient, text in zip(batch["patient_id"].to_pylist(), batch["text"].to_pylist(), strict=True):
                if wanted is None or patient in wanted:
                    yield text


def select_cohort(
    database: Database, corpus: Corpus, settings: InclusionSettings, language: str, folder: Location
) -> tuple[Cohort, list[dict[str, Any]]]:
    """Apply the inclusion rules, and return the cohort and its flow table.

    The cohort's notes are written into the folder as a corpus of their own.
    """
    database.from_arrow(corpus.scan()).create("notes")
    flow = Flow(database, "notes", {"notes": "count(*)", "patients": "count(DISTINCT patient_id)"}, "Corpus")
    _drop_notes(flow, settings)
    had_marks = settings.remove_marks and remove_marks(database)
    if settings.remove_copied:
        remove_copies(database, language)
    if had_marks or settings.remove_copied:
        database.execute("UPDATE notes SET text_hash = sha256(text), text_bytes = strlen(text)")
        flow.remove(CLEANING_RULE, r"regexp_full_match(text, '\s*')")
    _drop_patients(flow, settings)
    if not scalar(database, "SELECT count(*) FROM notes"):
        last = next(step for step in reversed(flow.steps) if step["notes_removed"])
        raise InputError(
            f"No patient is left in the cohort: the rule '{last['rule']}' removed the last "
            f"{last['patients_removed']}. The study needs several notes for each patient; check the rules and the ids."
        )
    described = "to_json(row(note_id, patient_id, charttime, chartdate, available_time, text_hash))::VARCHAR"
    [digest] = column(database, f"SELECT md5(bit_xor(md5_number({described}))::VARCHAR) FROM notes")
    return Cohort.of(Corpus.write(database, "notes", folder), digest), flow.steps


def _drop_notes(flow: Flow, settings: InclusionSettings) -> None:
    present = column(
        flow.database, "SELECT DISTINCT category FROM notes WHERE category IS NOT NULL ORDER BY ALL"
    )
    wanted = [name.strip().lower() for name in settings.cohort_category]
    if present and (missing := set(wanted) - {name.lower() for name in present}):
        raise InputError(
            f"No note has the category '{list_labels([min(missing)])}'. "
            f"Give --cohort-category one of these: {list_labels(present)}."
        )
    other_category = f"NOT {in_categories(wanted)}"
    rules = [
        ("Flagged as an error", settings.drop_errors, "is_error", "is_error"),
        ("No admission id", settings.require_encounter, "encounter_id", "encounter_id IS NULL"),
        ("No chart time", settings.require_charttime, "charttime", "charttime IS NULL"),
        ("Duplicate", settings.drop_duplicates, "text_hash", _DUPLICATE),
        ("Contained in a longer note of the same time", settings.drop_contained, "charttime", _CONTAINED),
        ("Another category", bool(wanted), "category", other_category),
    ]
    absent = {
        needed for _, _, needed, _ in rules if not scalar(flow.database, f"SELECT count({needed}) FROM notes")
    }
    for name, is_on, needed, condition in rules:
        if is_on and needed in absent:
            flow.record(name, f"not applied: the notes have no {needed}")
        else:
            flow.remove(name, condition, is_on=is_on)


def _drop_patients(flow: Flow, settings: InclusionSettings) -> None:
    if settings.iqr_limit is None:
        flow.record("Too many notes", "off")
    else:
        query = f"SELECT quantile_cont(size, 0.25), quantile_cont(size, 0.75) FROM {_CHART_SIZES}"
        first, third = (quartile or 0 for quartile in flow.database.execute(query).fetchall()[0])
        most = int(third + settings.iqr_limit * (third - first))
        condition = f"patient_id IN (SELECT patient_id FROM {_CHART_SIZES} WHERE size > {most})"
        flow.remove(f"More than {most} notes ({settings.iqr_limit:g} IQR)", condition)
    condition = f"patient_id IN (SELECT patient_id FROM {_CHART_SIZES} WHERE size < {settings.min_notes})"
    flow.remove(f"Fewer than {settings.min_notes} notes", condition)
    if settings.max_patients:
        left_out = f"SELECT patient_id FROM {_CHART_SIZES} ORDER BY sha256(patient_id) OFFSET {settings.max_patients}"
        flow.remove(f"Outside the sample of {settings.max_patients} patients", f"patient_id IN ({left_out})")
