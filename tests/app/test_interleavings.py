"""Two reviewers, a spreadsheet and a nightly audit take random turns, and a plain model says what must stand."""

import random
import re
from collections import Counter
from typing import NamedTuple

import pandas as pd
import pytest

import longnote
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.tasks.audit.decisions.log import DecisionLog
from tests.support.pages import MOVES, NOTES, exported, form_of, get, send

NOTE_IDS = ["003-0", "010-1"]
TURNS = {"open": 1, "decide": 5, "undo": 3, "spreadsheet": 1.5}
TURNS_A_DAY = 12
OUTCOMES = {"decision", "refused decision", "undo", "refused undo", "row"}


class State(NamedTuple):
    decision: str = "open"
    right_patient_id: str | None = None
    comment: str | None = None
    reviewer: str | None = None


class Desk:
    """Takes each turn in the pages, and in the model: a list of the states that each alert has had."""

    def __init__(self, site, out, seed):
        self.site = site
        self.out = out
        self.rng = random.Random(seed)
        self.states = {note_id: [State()] for note_id in NOTE_IDS}
        self.tabs = {}  # by reviewer: the note, how many states it had, and the form
        self.banners = {}  # the same, of the last decision's Undo
        self.unread = {}  # the rows that were saved in review.csv since it was last read
        self.counts = Counter()
        self.days = 0

    def read_list(self):
        for note_id, state in self.unread.items():
            self.states[note_id].append(state)
        self.unread.clear()

    def open(self, reviewer):
        note_id = self.rng.choice(NOTE_IDS)
        self.look_at(get(self.site, "/review/alert", note=note_id), reviewer, note_id)

    def look_at(self, response, reviewer, note_id):
        self.read_list()
        history = re.search(r"<ol reversed>(.*?)</ol>", response.text, re.DOTALL)
        lines = re.findall(r"<li>(.*?)</li>", history[1], re.DOTALL)[::-1] if history else []
        for line, state in zip(lines, self.states[note_id][1:], strict=True):
            assert all(value in line for value in state if value)
        self.tabs[reviewer] = note_id, len(self.states[note_id]), form_of(response)

    def decide(self, reviewer):
        if reviewer not in self.tabs:
            self.open(reviewer)
        note_id, seen, form = self.tabs.pop(reviewer)
        state = self.new_state(reviewer, ["open", "confirmed", "dismissed"])
        typed = state._asdict() | {"right_patient": state.right_patient_id or ""}
        response = send(self.site, form, **typed)
        self.read_list()
        if seen < len(self.states[note_id]):
            self.refused("decision", response, reviewer, note_id)
            return
        assert "Saved:" in response.text
        self.states[note_id].append(state)
        self.banners[reviewer] = note_id, seen + 1, form_of(response, "saved")
        self.counts["decision"] += 1
        self.open(reviewer)

    def undo(self, reviewer):
        if reviewer not in self.banners:
            self.decide(reviewer)
            return
        note_id, seen, form = self.banners.pop(reviewer)
        response = send(self.site, form)
        self.read_list()
        if seen < len(self.states[note_id]):
            self.refused("undo", response, reviewer, note_id)
            return
        assert "Undone:" in response.text
        self.states[note_id].append(self.states[note_id][-2])
        self.counts["undo"] += 1

    def refused(self, what, response, reviewer, note_id):
        assert response.status_code == 409
        self.look_at(response, reviewer, note_id)
        self.counts[f"refused {what}"] += 1

    def spreadsheet(self, _=None):
        """A row is filled in whole. It takes effect when the list is next read, whatever was decided before."""
        file = self.out / "audit/review.csv"
        rows = pd.read_csv(file, dtype=str, keep_default_na=False).set_index("note_id")
        listed = [note_id for note_id in NOTE_IDS if note_id in rows.index]
        if not listed:
            return
        note_id = self.rng.choice(listed)
        state = self.new_state("sheet", ["confirmed"])._replace(right_patient_id="009")
        rows.loc[note_id, list(State._fields)] = list(state)
        rows.to_csv(file)
        self.unread[note_id] = state
        self.counts["row"] += 1

    def new_state(self, reviewer, decisions):
        decision = self.rng.choice(decisions)
        right = None if decision == "dismissed" else self.rng.choice([None, "001", "002"])
        return State(decision, right, f"remark {self.rng.getrandbits(32)}", reviewer)

    def audit(self):
        """Someone decides, and the list is saved, just before the results are replaced."""

        def publish(workspace, *arguments, real=Workspace.publish, **options):
            self.read_list()
            self.decide(self.rng.choice("AB"))
            self.spreadsheet()
            return real(workspace, *arguments, **options)

        self.read_list()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Workspace, "publish", publish)
            tonight = pd.DataFrame(NOTES[:1])
            longnote.audit(tonight, out=self.out, append=True, refit=False, budget=3)
        self.read_list()
        self.days += 1

    def check(self):
        work = exported(self.site, "/review/work-list.csv").set_index("note_id")
        self.read_list()
        log = DecisionLog.read(Location.parse(self.out))
        for note_id, states in self.states.items():
            assert [State(**entry.said) for entry in log.history((note_id, MOVES[note_id]))] == states[1:]
            assert (note_id in work.index) == (states[-1].decision == "confirmed")


@pytest.mark.parametrize("seed", range(2))
def test_no_decision_is_lost_or_saved_against_a_state_that_its_reviewer_did_not_see(site, out, seed):
    desk = Desk(site, out, seed)
    while set(desk.counts) != OUTCOMES or desk.days < 2:
        for turn in desk.rng.choices(list(TURNS), list(TURNS.values()), k=TURNS_A_DAY):
            getattr(desk, turn)(desk.rng.choice("AB"))
        desk.audit()
        desk.check()
        assert desk.days < 8
