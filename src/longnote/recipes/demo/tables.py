"""The small tables that the manual's examples read. No real patient is behind them."""

import random
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import pandas as pd

from longnote.recipes.demo.notes import Note, Patient, generate_patients

_NEW_PATIENTS = 10
_NOTES_TODAY = 10
_FOLLOW_UP_DAYS = 730
_GRAVE_PROBLEMS = {"heart failure", "cirrhosis", "an ischemic stroke"}
_QUERIES = ["heart failure with edema", "a welder with pneumonia", "confused after a fit"]


def example_tables(count: int, misfiles: int) -> dict[str, pd.DataFrame]:
    """Each table by the name of its file. The notes are those that `write_noteevents` writes."""
    patients = list(generate_patients(count, misfiles=misfiles))
    new_patients = list(generate_patients(count + _NEW_PATIENTS))[count:]
    outcomes = pd.DataFrame(_registration(patient) | _outcomes(patient) for patient in patients)
    return {
        "notes.csv": _notes_table(patients),
        "patients.csv": outcomes[["patient_id", "age", "sex"]],
        "labels.csv": outcomes[["patient_id", "age", "sex", "readmitted"]],
        "survival.csv": outcomes[["patient_id", "age", "sex", "died", "days"]],
        "today.csv": _later_notes(patients[:_NOTES_TODAY]),
        "new_notes.csv": _notes_table(new_patients),
        "new_patients.csv": pd.DataFrame(map(_registration, new_patients)),
        "queries.csv": pd.DataFrame({"query_id": ["q1", "q2", "q3"], "text": _QUERIES}),
    }


def _notes_table(patients: Sequence[Patient]) -> pd.DataFrame:
    return pd.DataFrame(
        _note_row(str(note_id), patient.filed_under[note_id], note)
        for patient in patients
        for note_id, note in patient.notes.items()
    )


def _later_notes(patients: Sequence[Patient]) -> pd.DataFrame:
    """One more note of each patient. The first is filed under the last patient."""
    rng = random.Random("today")
    rows = []
    for patient, holder in zip(patients, [patients[-1], *patients[1:]], strict=True):
        time = max(note.time for note in holder.notes.values()) + timedelta(days=1)
        note = Note(None, time, "Physician", patient.chart.note(rng, time))
        rows.append(_note_row(f"today-{patient.id}", holder.id, note))
    return pd.DataFrame(rows)


def _note_row(note_id: str, patient_id: int, note: Note) -> dict[str, Any]:
    return {
        "note_id": note_id,
        "patient_id": patient_id,
        "encounter_id": str(note.admission or ""),
        "note_time": note.time,
        "category": note.category.strip(),
        "author": f"clinician-{patient_id % 8 + 1}",
        "is_error": int(note.is_error),
        "text": note.text,
    }


def _registration(patient: Patient) -> dict[str, Any]:
    return {
        "patient_id": patient.id,
        "age": patient.chart.age,
        "sex": "F" if patient.chart.is_female else "M",
    }


def _outcomes(patient: Patient) -> dict[str, int]:
    """Some problems that the notes name make both outcomes likelier, so there is something to learn."""
    rng = random.Random(f"outcomes {patient.id}")
    is_grave = any(problem in _GRAVE_PROBLEMS for problem, _, _ in patient.chart.problems)
    days_to_death = 1 + int(rng.expovariate(1 / (200 if is_grave else 1500)))
    return {
        "readmitted": int(rng.random() < (0.9 if is_grave else 0.1)),
        "died": int(days_to_death <= _FOLLOW_UP_DAYS),
        "days": min(days_to_death, _FOLLOW_UP_DAYS),
    }
