import numpy as np
import pandas as pd
import pytest

from longnote import InputError
from longnote.corpus.ingest.writing import read_in_memory
from longnote.io.storage import memory_folder
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.registration.check import RegistrationCheck
from longnote.matcher.settings import CheckingSettings

PATIENTS = pd.DataFrame(
    [
        ("ann", "Ann Marie", "Lee", "1960-03-04", "female", "0012345"),
        ("tom", "Tom", "Lee", "1958-07-09", "male", "22222"),
        ("jose", "José", "Núñez-García", "1990-01-02", "male", "33333"),
        ("kate", "Kate", "O'Brien", "1975-11-30", "female", "44444"),
        ("kate2", "Kate", "O'Brien", "2001-02-03", "female", "55555"),
        ("will", "Will", "Foley", "1980-05-06", "male", "66666"),
        ("hidden", "XXX", "Unknown", None, None, None),
    ],
    columns=["patient_id", "given", "family", "birth_date", "gender", "mrn"],
)
AN_ALERT = 3.9  # the log likelihood ratio at the default threshold


def checked(notes, patients=PATIENTS):
    """By note, in the order given: the log likelihood ratio, and the patient pointed at."""
    table = pd.DataFrame(notes, columns=["patient_id", "text"]).assign(chartdate="2020-06-01")
    settings = CheckingSettings.load(notes=table.assign(note_id=table.index), patients=patients)
    with memory_folder() as folder:
        corpus = read_in_memory(settings, folder)[0]
        note_table = NoteTable.of(corpus)
        check = RegistrationCheck.run(settings, folder, corpus, note_table, np.arange(len(table)))
    pointed = np.where(check.how > 0, check.registration.patient_ids[check.identities.pointed[:, 0]], None)
    order = np.argsort(note_table.notes["note_id"].astype(int))
    return check.log_ratio[order], pointed[order].tolist()


WRONG = [
    ("ann", "Jose Nunez was seen today.", "jose"),
    ("ann", "Name: NÚÑEZ-GARCÍA, JOSÉ", "jose"),
    ("will", "seen in clinic: jose garcia", "jose"),
    ("will", "Patient: J. Nunez", "jose"),
    ("jose", "Lee, Ann M. came back.", "ann"),
    ("jose", "Tom is a 61-year-old man.", "tom"),
    ("jose", "Tom\r\n is a 61\nyear-old man.", "tom"),
    ("jose", "Ann Marie is a 60-year-old woman.", "ann"),
    ("ann", "Patient: Tom Lee. Mr. Lee slept well.", "tom"),
    ("tom", "MRN: 12345", "ann"),
    ("kate", "Kate O\u2019Brien, DOB 02/03/2001", "kate2"),
    ("ann", "Kate Obrien is a 19-year-old woman.", "kate2"),
    ("will", "Date of birth: 9 July 1958", "tom"),
]
RIGHT = [
    ("ann", "Ann Lee came with Tom Lee."),
    ("ann", "Her husband, Tom Lee, is the proxy."),
    ("ann", "Tom Lee (husband) called."),
    ("ann", "Seen by Dr. Will Foley."),
    ("ann", "Signed: Will Foley, MD"),
    ("ann", "Foley removed. Will call the family."),
    ("ann", "Patient: [**Tom Lee 123**], ___ y/o"),
    ("ann", "Patient: XXX Unknown"),
    ("ann", "Mrs. Lee is a 60-year-old woman, born 03/04/60."),
    ("kate2", "Kate O'Brien, DOB 2001-02-03, MRN 55555"),
    ("ann", "Ann Marie is a 60-year-old woman."),
    ("jose", "Patient: Ann Tom"),
    ("hidden", "Patient: Tom Lee"),
]


def test_a_note_that_names_another_patient_points_at_them():
    log_ratio, pointed = checked([case[:2] for case in WRONG])
    assert pointed == [case[2] for case in WRONG]
    assert log_ratio.min() > AN_ALERT


def test_relatives_clinicians_eponyms_and_masks_point_at_no_one():
    log_ratio, pointed = checked(RIGHT)
    assert (pointed, log_ratio.max()) == ([None] * len(RIGHT), 0)


def test_a_name_that_many_charts_hold_is_a_clinicians():
    notes = [(patient, "Stable. Will Foley") for patient in ("ann", "tom", "jose")]
    assert checked(notes[:1])[1] == ["will"]
    assert checked(notes)[1] == [None] * 3


@pytest.mark.parametrize("name", ["Ann Lee", "LEE, ANN", "Lee^Ann^M"])
def test_one_column_of_whole_names_serves_too(name):
    patients = pd.DataFrame({"Patient ID": ["a", "b"], "name": [name, "Tom Roe"]})
    assert checked([("b", "Ann Lee was seen."), ("a", "Ann Lee was seen.")], patients)[1] == ["a", None]


def test_age_is_checked_at_the_time_of_the_note():
    log_ratio = checked([("ann", f"a {age}-year-old") for age in (60, 66, 30)])[0]
    assert log_ratio[0] < 0 < AN_ALERT < log_ratio[1] == log_ratio[2]


def test_a_trait_that_nearly_always_conflicts_counts_for_nothing():
    assert checked([("ann", f"DOB: 2101-01-01, note {i}") for i in range(100)])[0].max() < 0.1


@pytest.mark.parametrize(
    ("patients", "message"),
    [
        ({"patient_id": ["7"], "sex": ["F"]}, "none of the notes' patients"),
        ({"patient_id": ["ann"], "ward": ["3"]}, "nothing to check notes against"),
        ({"patient_id": ["ann"], "birth_date": ["03/04/1960"]}, "row 1, the value of 'birth_date'"),
        ({"patient_id": ["ann"], "age": ["Secret Name"]}, "row 1, the value of 'age' is no number"),
        ({"patient_id": ["ann"], "age": ["\uff16\uff13"]}, "row 1, the value of 'age' is no number"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(patients, message):
    with pytest.raises(InputError, match=message) as refusal:
        checked([("ann", "text")], pd.DataFrame(patients))
    assert "Secret" not in str(refusal.value)
