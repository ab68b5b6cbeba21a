"""Small cohorts for tests of the identification study."""

import random
import string

import longnote
from longnote.corpus.parts import Corpus
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.tasks.identify.cohort import select_cohort
from longnote.tasks.identify.settings import InclusionSettings
from tests.support.files import write_csv


def themed_notes(patients, seed=0):
    """Two to five notes a patient. Most of a note's words are its patient's own few."""
    rng = random.Random(seed)
    words = [a + b for a in string.ascii_lowercase for b in "aeiou"]
    rows = []
    for patient in range(patients):
        own = rng.sample(words, 4)
        for day in range(2 + patient % 4):
            sentences = [
                " ".join(rng.choices(own, k=3) + rng.choices(words, k=2)) for _ in range(rng.randint(1, 3))
            ]
            # Ids run against time, so that neither order can stand in for the other.
            ids = {"note_id": f"{patient}-{9 - day}", "patient_id": f"{patient:03d}"}
            rows.append(ids | {"charttime": f"2020-01-{day + 1:02d} 08:00", "text": "\n\n".join(sentences)})
    return rows


def cohort_of(rows, folder, **rules):
    """The cohort and its flow table."""
    folder.mkdir(exist_ok=True)
    longnote.ingest(write_csv(folder / "notes.csv", rows), out=folder)
    root = Location.parse(folder)
    with open_database(root / "scratch") as database:
        return select_cohort(
            database, Corpus(root / "corpus"), InclusionSettings(**rules), "en", root / "cohort"
        )
