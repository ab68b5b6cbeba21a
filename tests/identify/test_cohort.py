import pytest
import yaml

from longnote.errors import InputError
from longnote.tasks.identify.settings import InclusionSettings
from tests.support.cluster import CHECKOUT
from tests.support.studies import cohort_of

TABLE_2 = yaml.safe_load((CHECKOUT / "jobs/identify_table2.yaml").read_text())
MARKED = "Seen [**2150-1-1**] today."
PAPERS_RULES = {name: value for name, value in TABLE_2.items() if name in InclusionSettings.model_fields}


def note(note_id, patient="p", text=None, hour=1, **changes):
    usual = {
        "hadm_id": "9",
        "charttime": f"2020-01-01 {hour:02d}:00",
        "category": "Physician ",
        "iserror": "",
    }
    return {"row_id": note_id, "subject_id": patient, "text": text or f"<{note_id}>"} | usual | changes


def charts(**sizes):
    return [note(f"{patient}{i}", patient) for patient, size in sizes.items() for i in range(size)]


def test_each_rule_removes_its_own_note_and_spares_the_near_miss(tmp_path):
    kept = [note("first", text="same", hour=2), note("long", text="one two three", hour=4)]
    kept += [note("other time", text="one two", hour=5), note("overlaps", text="three four", hour=4)]
    kept += [note("other patient", "q", "same", hour=2), note("other chart", "q", "one two", hour=4)]
    removed = [note("error", iserror="1"), note("no admission", hadm_id=""), note("no time", charttime="")]
    removed += [note("a later copy", text="same", hour=3), note("short", text="one two\n", hour=4)]
    removed += [note("nursing", category="Nursing"), note("alone", "r")]
    cohort, flow = cohort_of(kept + removed, tmp_path, **PAPERS_RULES)
    assert sorted(cohort.note_ids) == sorted(row["row_id"] for row in kept)
    assert [step["notes_removed"] for step in flow] == [0, 1, 1, 1, 1, 1, 1, 0, 1]
    assert (flow[0]["notes"], flow[-1]["notes"], flow[-1]["patients"]) == (13, 6, 2)


def test_the_limit_on_notes_is_one_and_a_half_interquartile_ranges(tmp_path):
    # The quartiles are 2 and 4, so the limit is 7.
    cohort, flow = cohort_of(charts(a=2, b=2, c=2, d=3, e=3, f=4, g=4, at=7, over=8), tmp_path, iqr_limit=1.5)
    assert set("abcdefg") | {"at"} == set(cohort.patient_ids)
    assert "More than 7 notes" in flow[-2]["rule"]


def test_a_rule_without_its_column_is_reported_as_not_applied(tmp_path):
    rows = [{"patient_id": "p", "text": text} for text in "ab"]
    cohort, flow = cohort_of(rows, tmp_path, **PAPERS_RULES)
    assert len(cohort.note_ids) == 2
    absent = [step["status"].split()[-1] for step in flow if step["status"].startswith("not applied")]
    assert absent == ["is_error", "encounter_id", "charttime", "charttime", "category"]


def test_cleaning_leaves_no_mark_and_no_shared_sentence(tmp_path):
    rows = [
        note("1", text="Seen [**2150-1-1**] today. He lives\nalone. Fever. Chills.", hour=1),
        note("2", text="He lives alone. Seen [**2150-1-2**] today. Cough.", hour=2),
        note("3", text="He lives alone.", hour=3),
        note("4", "q", "Rash. Rash. Fever."),
        note("5", "q", "Nausea."),
    ]
    cohort, flow = cohort_of(rows, tmp_path, remove_copied=True)
    assert list(cohort.texts()) == ["Chills.", "Cough.", "Rash.\n\nRash.", "Nausea."]
    assert {step["rule"]: step["notes_removed"] for step in flow}["Nothing left after cleaning"] == 1


@pytest.mark.parametrize(("rules", "first"), [({}, "Seen   today."), ({"remove_marks": False}, MARKED)])
def test_marks_are_removed_unless_they_are_asked_for(tmp_path, rules, first):
    cohort, _ = cohort_of(
        [note("1", text=MARKED, hour=1), note("2", text="Well.", hour=2)], tmp_path, **rules
    )
    assert list(cohort.texts()) == [first, "Well."]


def test_a_smaller_sample_lies_inside_a_larger(tmp_path):
    rows = charts(**dict.fromkeys("abcdefgh", 2))
    small, large = (cohort_of(rows, tmp_path / str(n), max_patients=n)[0].patient_ids for n in (3, 5))
    assert (len(small), len(large), set(small) <= set(large)) == (3, 5, True)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"min_notes": 3, "remove_copied": True}, "'Fewer than 3 notes'"),
        ({"cohort_category": "Echo"}, ": Physician"),
    ],
)
def test_an_empty_cohort_names_its_cause(tmp_path, rules, cause):
    with pytest.raises(InputError, match=cause):
        cohort_of(charts(a=2, b=2), tmp_path, **rules)
