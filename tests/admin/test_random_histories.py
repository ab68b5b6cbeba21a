"""Random sequences of commands against a plain model of the folder.

No note or decision goes unless it was asked for, and nothing of an erased patient stays or returns.
"""

import hashlib
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import lancedb
import pandas as pd
import pytest

import longnote
from tests.admin.traces import decide, decisions_of, found_in
from tests.support.charts import chart_rows, note_of
from tests.support.files import read_rows

CATEGORIES = ["Nursing", "Radiology"]
PATIENTS = [f"patient{number}q" for number in range(8)]


class Note(NamedTuple):
    note_id: str
    patient_id: str
    text: str
    category: str

    def is_another_than(self, other):
        return self.patient_id != other.patient_id and self.text != other.text


@dataclass
class Model:
    """What the manual says that a folder holds."""

    notes: dict = field(default_factory=dict)
    charts: dict = field(default_factory=dict)  # each note's patients since it entered the corpus
    decisions: dict = field(default_factory=dict)
    erased: set = field(default_factory=set)
    misfiled: set = field(default_factory=set)  # the erased patients' notes, as others' charts had them

    def is_erased(self, row):
        is_misfiled = any(
            row.note_id == note.note_id and not row.is_another_than(note) for note in self.misfiled
        )
        return is_misfiled or row.patient_id in self.erased

    def read(self, rows, append=False, replace=False, category=None):
        """Take the rows as `ingest` should, and return whether it accepts them."""
        usable = {row.note_id: row for row in rows if row.text and category in (None, row.category)}
        usable = {note_id: row for note_id, row in usable.items() if not self.is_erased(row)}
        earlier = self.notes
        taken = {key for key in usable.keys() & earlier.keys() if usable[key].is_another_than(earlier[key])}
        is_lost = taken or (not append and earlier.keys() - usable.keys())
        if is_lost and not replace:
            return False
        self.notes = earlier | usable if append else usable
        self.charts = {key: self.charts[key] for key in earlier.keys() - taken}
        self.charts = {
            key: self.charts.get(key, set()) | {note.patient_id} for key, note in self.notes.items()
        }
        return True

    def moves_to_the_erased(self, row):
        note = self.notes.get(row.note_id)
        if note is None or row.patient_id not in self.erased:
            return False
        return note.text == row.text and not self.charts[row.note_id] & self.erased

    def erase(self, patient, note_ids):
        """Erase the patient, and return the notes that go."""
        confirmed = {key for key, said in self.decisions.items() if said == ("confirmed", patient)}
        confirmed |= {self.notes[note_id][:2] for note_id in note_ids}
        gone = [note for note in self.notes.values() if note.patient_id == patient or note[:2] in confirmed]
        self.erased.add(patient)
        self.misfiled |= {Note(*key, None, None) for key in confirmed}
        for note in gone:
            del self.notes[note.note_id]
            self.misfiled |= {
                note._replace(patient_id=other) for other in self.charts[note.note_id] - {patient}
            }
        self.decisions = {
            key: (decision, None if right == patient else right)
            for key, (decision, right) in self.decisions.items()
            if not self.is_erased(Note(*key, "", None))
        }
        return gone


class History:
    """Does the same random things to a folder and to the model."""

    def __init__(self, seed, out, encoder, matcher):
        self.random = random.Random(seed)
        self.out = out
        self.encoder = encoder
        self.matcher = matcher
        self.model = Model()
        self.exports = []
        self.written = 0
        self.secrets = set()
        self.indexed = set()
        self.audited = set()
        self.seen = Counter()
        self.send([self.new_note(patient) for patient in PATIENTS * 4])

    def new_note(self, patient):
        self.written += 1
        text = f"{note_of(PATIENTS.index(patient), self.written)} marker{self.written}q"
        return Note(f"note{self.written}q", patient, text, CATEGORIES[self.written % 3 % 2])

    def some_notes(self, count):
        return self.random.sample(sorted(self.model.notes.values()), count)

    def changed_rows(self):
        """A night's work: new notes, an edit, a move, a blank row and, now and then, an id that is used again."""
        edited, moved, blank, reused = self.some_notes(4)
        rows = [self.new_note(patient) for patient in self.random.choices(PATIENTS, k=3)]
        rows.append(edited._replace(text=self.new_note(edited.patient_id).text))
        rows.append(moved._replace(patient_id=self.random.choice(PATIENTS)))
        rows.append(blank._replace(text=""))
        if self.random.random() < 0.2:
            rows.append(self.new_note(self.random.choice(PATIENTS))._replace(note_id=reused.note_id))
        return rows

    def send(self, rows, **flags):
        for row in rows:
            if self.model.moves_to_the_erased(row):
                with pytest.raises(longnote.InputError, match="note="):
                    longnote.ingest(pd.DataFrame(rows), out=self.out, **flags)
                self.erase_patient(row.patient_id, [row.note_id])
        if self.model.read(rows, **flags):
            summary = longnote.ingest(pd.DataFrame(rows), out=self.out, **flags)
            self.exports.append(sorted(self.model.notes.values()))
            self.seen["erased rows"] += summary["rows_of_erased_patients"]
        else:
            with pytest.raises(longnote.InputError, match="replace=True"):
                longnote.ingest(pd.DataFrame(rows), out=self.out, **flags)
            self.seen["refusals"] += 1

    def append(self):
        self.send(self.changed_rows(), append=True)

    def ingest(self):
        changed = {row.note_id: row for row in self.changed_rows() if row.text or self.random.random() < 0.3}
        rows = list((self.model.notes | changed).values())
        lacking = self.random.choice([0, 0, 2])
        self.send(rows[lacking:], replace=self.random.random() < 0.4)

    def resend(self):
        flags = self.random.choice([{}, {"append": True}, {"replace": True}, {"category": CATEGORIES[0]}])
        self.send(self.random.choice(self.exports), **flags)

    def audit(self, **selection):
        longnote.audit(out=self.out, fitted=self.matcher, model=self.encoder, budget=3, **selection)
        self.audited = self.covered(self.audited, **selection)

    def index(self, **selection):
        longnote.index(out=self.out, model=self.encoder, **selection)
        self.indexed = self.covered(self.indexed, **selection)

    def select(self):
        self.random.choice([self.audit, self.index])(category=self.random.choice(CATEGORIES))

    def covered(self, before, category=None):
        return {
            note for note in self.model.notes.values() if note in before or category in (None, note.category)
        }

    def decide(self):
        """Decide two notes as the page does, and the first open alert in review.csv."""
        if not self.audited:
            self.audit()
        for note in self.some_notes(2):
            if note[:2] not in self.model.decisions:
                text_hash = hashlib.sha256(note.text.encode()).hexdigest()
                decide(self.out, **self.new_decision(*note[:2]), text_hash=text_hash)
        listed = pd.read_csv(self.out / "audit/review.csv", dtype=str)
        for row, key in enumerate(zip(listed["note_id"], listed["patient_id"], strict=True)):
            if key not in self.model.decisions:
                said = self.new_decision(*key)
                listed.loc[row, list(said)] = list(said.values())
                break
        listed.to_csv(self.out / "audit/review.csv", index=False)

    def new_decision(self, note_id, patient_id):
        others = sorted(set(PATIENTS) - self.model.erased - {patient_id})
        said = self.random.choice([("dismissed", None), *[("confirmed", self.random.choice(others))] * 2])
        self.model.decisions[note_id, patient_id] = said
        return {
            "note_id": note_id,
            "patient_id": patient_id,
            "decision": said[0],
            "right_patient_id": said[1],
        }

    def erase(self):
        """Mostly a patient whom a reviewer has named, since that is the hard case."""
        if len(self.model.erased) == 3:
            return
        named = [right for _, right in self.model.decisions.values() if right]
        self.erase_patient(self.random.choice([*named, self.some_notes(1)[0].patient_id]), [])

    def erase_patient(self, patient, note_ids):
        gone = self.model.erase(patient, note_ids)
        summary = longnote.erase(patient=patient, note=note_ids, out=self.out, confirm=True)
        self.secrets.add(patient)
        for note in gone:
            self.secrets |= {
                note.note_id,
                note.text.split()[-1],
                hashlib.sha256(note.text.encode()).hexdigest(),
            }
        self.indexed &= set(self.model.notes.values())  # passages that were out of date go too
        self.audited = set()
        self.seen["misfiled notes"] += summary["notes_misfiled"]

    def check(self):
        columns = Note._fields
        notes = [Note(*(row[name] for name in columns)) for row in read_rows(self.out / "corpus/notes")]
        assert sorted(notes) == sorted(self.model.notes.values())
        assert decisions_of(self.out) == self.model.decisions
        assert found_in(self.out, self.secrets) == set()
        if self.indexed:
            passages = lancedb.connect(self.out / "index").open_table("passages").to_arrow()
            found = set(passages["note_id"].to_pylist())
            assert found >= {note.note_id for note in self.indexed & set(notes)}
        if self.audited:
            scores = read_rows(self.out / "audit/scores.parquet")
            checked = {row["note_id"] for row in scores if row["status"] != "not checked"}
            assert checked >= {note.note_id for note in self.audited & set(notes)}


@pytest.fixture(scope="module")
def matcher(tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("matcher")
    longnote.audit(pd.DataFrame(chart_rows(25, notes=3)), out=out, model=tiny_model())
    return out / "audit/model"


@pytest.mark.parametrize("seed", range(2))
def test_nothing_goes_unasked_and_nothing_erased_stays_or_returns(seed, tiny_model, matcher, tmp_path):
    history = History(seed, tmp_path / "out", tiny_model(), matcher)
    commands = ["ingest", "append", "resend", "select", "audit", "decide", "index", "erase"]
    steps = [*commands * 2, "ingest", "append", "resend", "decide", "select"]
    history.random.shuffle(steps)
    for step in [*steps, "erase", "resend"]:
        getattr(history, step)()
        history.check()
    hard_cases = ["refusals", "erased rows", "misfiled notes"]
    assert all(history.seen[case] for case in hard_cases)
