"""Made-up ICU tables in the shape of MIMIC-III's, around generated notes. No real patient is behind them.

Each admission is ventilated from just before its first nursing note. Some problems that the note names make
a long ventilation or an early death likelier, so there is something to learn.
"""

import csv
import gzip
import random
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path

_HEADERS = {
    "PATIENTS": "SUBJECT_ID GENDER DOB DOD",
    "ADMISSIONS": "SUBJECT_ID HADM_ID ADMISSION_LOCATION ETHNICITY",
    "ICUSTAYS": "SUBJECT_ID HADM_ID ICUSTAY_ID INTIME",
    "DIAGNOSES_ICD": "SUBJECT_ID HADM_ID ICD9_CODE",
    "D_ICD_DIAGNOSES": "ICD9_CODE LONG_TITLE",
    "CHARTEVENTS": "SUBJECT_ID HADM_ID ICUSTAY_ID ITEMID CHARTTIME VALUE ERROR",
    "PROCEDUREEVENTS_MV": "SUBJECT_ID HADM_ID ICUSTAY_ID ITEMID STARTTIME",
}
_DIAGNOSES = {"51881": "Acute respiratory failure", "3591": "Hereditary progressive muscular dystrophy"}
_SLOW_TO_WEAN = ("pneumonia", "heart failure", "embolism", "asthma", "stroke")
_DEADLY = ("cirrhosis", "urosepsis", "stroke", "kidney injury")
_ETHNICITIES = ("WHITE", "WHITE", "BLACK/AFRICAN AMERICAN", "HISPANIC OR LATINO", "ASIAN", "UNKNOWN")
_TIDAL_VOLUME, _HEART_RATE, _EXTUBATION = 224685, 220045, 227194


def write_icu_tables(noteevents: Path, other_events: int = 0) -> None:
    """Write the tables beside a NOTEEVENTS.csv.gz. `other_events` pads each stay's chart with heart rates."""
    with ExitStack() as files:
        writers = {}
        for table, header in _HEADERS.items():
            file = files.enter_context(gzip.open(noteevents.parent / f"{table}.csv.gz", "wt", 1, newline=""))
            writers[table] = csv.writer(file)
            writers[table].writerow(header.split())
        writers["D_ICD_DIAGNOSES"].writerows(_DIAGNOSES.items())
        seen = set()
        for note in csv.DictReader(
            files.enter_context(gzip.open(noteevents, "rt", encoding="utf-8", newline=""))
        ):
            if note["CATEGORY"] == "Nursing" and note["HADM_ID"] and note["SUBJECT_ID"] not in seen:
                seen.add(note["SUBJECT_ID"])
                for table, row in _stay(note, other_events):
                    writers[table].writerow(row)


def _stay(note: dict[str, str], other_events: int) -> Iterator[tuple[str, list[object]]]:
    patient, admission = note["SUBJECT_ID"], note["HADM_ID"]
    rng, text = random.Random(patient), " ".join(note["TEXT"].split())

    def befalls(problems: tuple[str, ...]) -> bool:
        return rng.random() < (0.9 if any(problem in text for problem in problems) else 0.1)

    start = datetime.fromisoformat(note["CHARTTIME"]) - timedelta(hours=2)
    hours = rng.randint(200, 300) if befalls(_SLOW_TO_WEAN) else rng.randint(50, 130)
    death = (start + timedelta(days=rng.randint(15, 80))).date() if befalls(_DEADLY) else None
    ids = [patient, admission, f"2{admission}"]
    yield "PATIENTS", [patient, rng.choice("FM"), start - timedelta(days=366 * rng.randint(19, 88)), death]
    origin = "TRANSFER FROM HOSP/EXTRAM" if rng.random() < 0.04 else "EMERGENCY ROOM ADMIT"
    yield "ADMISSIONS", [*ids[:2], origin, rng.choice(_ETHNICITIES)]
    yield "ICUSTAYS", [*ids, start - timedelta(hours=1)]
    yield "DIAGNOSES_ICD", [*ids[:2], "3591" if rng.random() < 0.03 else "51881"]
    for hour in range(0, hours, 4):
        yield "CHARTEVENTS", [*ids, _TIDAL_VOLUME, start + timedelta(hours=hour), rng.randint(350, 600), 0]
    for minute in range(other_events):
        yield "CHARTEVENTS", [*ids, _HEART_RATE, start + timedelta(minutes=minute), 60 + minute % 50, 0]
    yield "PROCEDUREEVENTS_MV", [*ids, _EXTUBATION, start + timedelta(hours=hours)]
