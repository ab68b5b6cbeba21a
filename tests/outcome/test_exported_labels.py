"""Labels as registries, trials and spreadsheets export them."""

import numpy as np
import pandas as pd
import pytest

from longnote.errors import InputError
from longnote.tasks.outcome.labels.columns import groups_of
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.labels.settings import LabelSettings
from longnote.tasks.outcome.labels.table import Labels

EVENTS = [1, 0, 1, 0] * 10
DAYS = [40 * (i + 1) for i in range(40)]
AGES = list(range(45, 85))
FOLLOW_UP = {"event_column": "event", "time_column": "days"}


def table_of(**columns):
    table = pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in columns.items()})
    ids = [f"p{i:03}" for i in range(len(table))]
    return table.astype("str").assign(patient_id=ids, encounter_id=None, prediction_time=pd.NaT)


def labels_of(columns, **settings):
    return Labels.of(table_of(**columns), LabelSettings.load(**settings))


def coded(event, no_event):
    return [event if happened else no_event for happened in EVENTS]


@pytest.mark.parametrize(
    ("name", "event", "no_event", "event_value"),
    [
        ("vital_status", "Dead", "Alive", ()),
        ("OS_STATUS", "1:DECEASED", "0:LIVING", ()),
        ("DFS_STATUS", "1:Recurred/Progressed", "0:DiseaseFree", ()),
        ("DSS_STATUS", "1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE", ()),
        ("status", "0 - Dead", "1 - Alive", ()),
        ("status", "2=Dead", "1=Alive", ()),
        ("status", "Dead (1)", "0 (alive)", ()),
        ("status", "Dead of disease", "Alive with disease", ()),
        ("statut", "Décédé", "Vivant", ()),
        ("status", "Deceased", "Not deceased", ()),
        ("pfs", "Progression", "No progression", ()),
        ("pfs", "Progressed", "Progression-free", ()),
        ("DFS_STATUS", "Recurred/Progressed", "DiseaseFree", ()),
        ("not_censored", "1", "0", ()),
        ("censor", "Event", "Censored", ()),
        ("uncensored", "1", "0", ()),
        ("survival_status", "1", "0", ()),
        ("CNSR", "0", "1", 0),
        ("CNSR", "0.0", "2.0", "0"),
        ("censored", "No", "Yes", False),
        ("status", "2", "1", 2),
        ("status", "DOD", "NED", "dod"),
    ],
)
def test_events_as_they_are_written(name, event, no_event, event_value):
    columns = {name: coded(event, no_event), "days": DAYS}
    labels = labels_of(columns, event_column=name, time_column="days", event_value=event_value)
    assert labels.table[name].tolist() == EVENTS


@pytest.mark.parametrize(
    "name", ["CNSR", "PFSCNSR", "os_cens", "isCensored", "alive", "event_free", "no_event"]
)
def test_a_flag_that_may_mark_the_censored_is_refused(name):
    with pytest.raises(InputError, match=f"'{name}'.*censored.*--event-value"):
        labels_of({name: coded(0, 1), "days": DAYS}, event_column=name, time_column="days")


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"event": coded(2, 1)}, {}, "such as 2.*--event-value"),
        ({"event": ["0:Alive", "1:Relapse", "2:Dead", "0:Alive"] * 10}, {}, "2:Dead.*--event-value"),
        ({"event": ["Dead of disease", "Alive", "Dead of other causes", "Alive"] * 10}, {}, "--event-value"),
        ({"days": coded(None, 50)}, {}, "20 of the 20 rows with the"),
        ({"days": coded("50 days", "3 months")}, {}, "numbers of one unit"),
        ({"days": ["***", *DAYS[1:]]}, {}, r"--null '\*\*\*'"),
        ({"age": [-1, *AGES[1:]]}, {"covariate": "age"}, "--null=-1"),
        ({"age": ["about 50", *AGES[1:]]}, {"covariate": "age"}, "Write each as one number"),
        ({"mass": [f"{age} kg" for age in AGES]}, {"covariate": "mass"}, "no unit"),
        ({}, {"event_value": "Dead"}, "No row has Dead"),
        ({"event": ["Unknown", *EVENTS[1:]]}, {"event_value": 1}, "--null Unknown"),
        ({"event": coded(1, None)}, {}, "Write 0"),
        ({"days": coded(50, None)}, {}, "'days' gives no time for 20 of the 20 rows without.*--censor-time"),
        ({"days": coded(50, 0)}, {}, "20 of the 20 rows without"),
        ({"days": [None, 5, 7, 9] * 10}, {}, "10 of the 20 rows with the"),
        ({"days": ["[Not Available]", *DAYS[1:]]}, {}, r"--null '\[Not Available\]'"),
        ({"days": ["--", *DAYS[1:]]}, {}, "--null=--"),
        ({"days": ["(see chart)", *DAYS[1:]]}, {}, r"--null '\(see chart\)'"),
        ({"days": ["She was last seen in the spring", *DAYS[1:]]}, {}, r"\(not shown\).*--null for each"),
        ({"days": [9999, *DAYS[1:]]}, {}, "--null 9999"),
        ({"days": [">1600", *DAYS[1:]]}, {}, ">1600. Write each as one number"),
        ({"days": coded(0, 9)}, {}, "Every event has a time of 0"),
        ({"age": ["[Unknown]", *AGES[1:]]}, {"covariate": "age"}, r"--null '\[Unknown\]'"),
        ({"age": [999, *AGES[1:]]}, {"covariate": "age"}, "--null 999"),
        ({"stage": ["I", "II", "III", "[Not Available]"] * 10}, {"outcome": "stage"}, r"--null '\[Not Av"),
        ({"stage": ["I", "II", "III", "not reported"] * 10}, {"outcome": "stage"}, "--null 'not reported'"),
        ({"cost": [f"{age},500" for age in AGES]}, {"outcome": "cost"}, "with a decimal point"),
    ],
)
def test_what_would_be_misread_is_refused(columns, settings, message):
    with pytest.raises(InputError, match=message):
        labels_of({"event": EVENTS, "days": DAYS} | columns, **FOLLOW_UP, **settings)


def test_the_censored_can_have_a_time_column_of_their_own():
    columns = {"event": EVENTS, "days": coded(50, "[Not Applicable]"), "last_seen": coded(None, 70)}
    labels = labels_of(columns, **FOLLOW_UP, censor_time_column="last_seen")
    assert labels.table["days"].tolist() == coded(50, 70)
    assert labels.subgroups == []


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1,826", "2,420", "0,597", "3"], [1.826, 2.42, 0.597, 3]),
        (["21,914", "7,162", "8,640", "1,5"], [21.914, 7.162, 8.64, 1.5]),
        (["21,914", "7,162", "8,640", "12,000"], [21.914, 7.162, 8.64, 12]),
        (["1,826", "667", "884", "12"], [1826, 667, 884, 12]),
        (["1.826", "667", "884", "12"], [1826, 667, 884, 12]),
        (["1.826", "6", "8", "12"], [1.826, 6, 8, 12]),
        (["1,826.5", "2,000", "8.5", "12"], [1826.5, 2000, 8.5, 12]),
        (["1.826,5", "2.000", "8,5", "12"], [1826.5, 2000, 8.5, 12]),
        (["1\N{NARROW NO-BREAK SPACE}826", "2 000", "8,5", "12"], [1826, 2000, 8.5, 12]),
    ],
)
def test_the_whole_column_tells_decimals_from_thousands(written, expected):
    labels = labels_of({"event": EVENTS[:4], "days": written, "dose": written}, **FOLLOW_UP, covariate="dose")
    assert labels.table["days"].tolist() == expected
    assert labels.table["dose"].astype(float).tolist() == expected


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("> 89", 89),
        ("<2.0", 2),
        ("<0,5", 0.5),
        ("≥90", 90),
        ("90+", 90),
        ("Age 90 or older", 90),
        (">89 years", 89),
    ],
)
def test_a_bound_in_a_covariate_is_its_number_in_the_study_and_afterwards(written, number):
    ages = [written, *AGES[1:]]
    table = labels_of({"y": EVENTS, "age": ages}, covariate="age").table[["age"]]
    coding = CovariateCoding.learn(table)
    assert coding.rules["age"]["mean"] == pytest.approx(np.mean([number, *AGES[1:]]))
    assert float(coding.read_new(pd.Series([written], name="age"))[0]) == number
    assert len(set(groups_of(table_of(age=ages)["age"]))) == 4


def test_a_unit_that_the_whole_column_shares_is_dropped():
    columns = {"event": EVENTS, "days": [f"{days} days" for days in DAYS], "ef": [f"{age}%" for age in AGES]}
    table = labels_of(columns, **FOLLOW_UP, covariate="ef").table
    assert table["days"].tolist() == DAYS
    coding = CovariateCoding.learn(table[["ef"]])
    assert coding.rules["ef"]["range"] == [45, 84]
    assert coding.read_new(pd.Series(["55 %"], name="ef")).tolist() == ["55"]


def test_a_negative_number_among_others_is_no_code():
    table = labels_of({"y": EVENTS, "change": range(-1, 39)}, covariate="change").table
    coding = CovariateCoding.learn(table[["change"]])
    assert coding.read_new(pd.Series(["-9"], name="change")).tolist() == ["-9"]


def test_bands_and_codes_are_categories_and_a_placeholder_is_none():
    columns = {
        "band": coded("<65", "65+"),
        "site_code": coded(7, 12),
        "stage": ["I", "II", "[Not Available]", "Unknown"] * 10,
        "grade": [1, 2, 3, "[Not Available]"] * 10,
    }
    table = labels_of({"y": EVENTS} | columns, covariate=list(columns)).table
    coding = CovariateCoding.learn(table[list(columns)])
    levels = [rule.get("levels") for rule in coding.rules.values()]
    assert levels == [["65+", "<65"], ["12", "7"], ["i", "ii"], None]
    new = pd.DataFrame({name: coding.read_new(table_of(**columns)[name]) for name in columns})
    np.testing.assert_array_equal(coding.matrix(new), coding.matrix(table))


def test_new_examples_that_are_written_otherwise_are_refused_but_rare_levels_are_not(caplog):
    training = table_of(sex=coded("MALE", "FEMALE"), stage=["IVC", *coded("I", "II")[1:]], age=AGES)
    coding = CovariateCoding.learn(training[["sex", "stage", "age"]])
    with pytest.raises(InputError, match=r"such as M\. Write them as in the study, which had female, male"):
        coding.read_new(pd.Series(["M"], name="sex"))
    with pytest.raises(InputError, match="--null 999"):
        coding.read_new(pd.Series(["999"], name="age"))
    assert coding.read_new(pd.Series(["IVC"], name="stage")).tolist() == ["IVC"]
    assert "rare or absent in training" in caplog.text


def test_a_model_that_was_fitted_with_a_placeholder_as_a_level_keeps_it():
    coding = CovariateCoding({"stage": {"levels": ["[not available]", "i"]}})
    new = coding.read_new(pd.Series(["[Not Available]", "[Unknown]"], name="stage"))
    assert coding.matrix(new.to_frame()).tolist() == [[1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("event", "others", "time"),
    [
        ("os_event", ["pfi_days", "os_days"], "os_days"),
        ("OS", ["OS.time"], "OS.time"),
        ("died", ["age_years", "followup"], "followup"),
        ("status", ["time"], "time"),
        ("fustat", ["futime"], "futime"),
        ("CNSR", ["AVAL"], "AVAL"),
        ("status", ["stime"], "stime"),
        ("dead", ["survivalMonths"], "survivalMonths"),
        ("stroke", ["days_to_stroke"], "days_to_stroke"),
        ("label", ["follow_up_days"], "follow_up_days"),
        ("sepsis", ["age", "days"], None),
        ("died", ["icu_days", "pack_years"], None),
        ("died_90d", ["days_to_death"], None),
    ],
)
def test_an_event_beside_its_time_is_binary_only_if_asked(event, others, time):
    columns = {event: EVENTS} | dict.fromkeys(others, DAYS)
    if time:
        with pytest.raises(
            InputError, match=f"--event-column {event} --time-column {time}, or --kind binary"
        ):
            labels_of(columns)
    assert labels_of(columns, kind="binary" if time else "auto").table[event].tolist() == EVENTS


def test_a_time_beside_its_event_is_a_number_only_if_asked():
    columns = {"os_event": EVENTS, "os_days": DAYS, "icu_days": DAYS}
    with pytest.raises(InputError, match="--event-column os_event --time-column os_days, or --kind numeric"):
        labels_of(columns, outcome="os_days")
    assert labels_of(columns, outcome="os_days", kind="numeric").table["os_days"].tolist() == DAYS
    assert labels_of(columns, outcome="icu_days").table["icu_days"].tolist() == DAYS


def test_a_label_that_is_its_time_cut_at_one_point_is_binary():
    columns = {"died": [int(days < 800) for days in DAYS], "days": [min(days, 800) for days in DAYS]}
    assert list(labels_of(columns).kinds) == ["died"]


def test_dead_or_alive_is_a_binary_label():
    assert labels_of({"vital_status": coded("Dead", "Alive")}).table["vital_status"].tolist() == EVENTS


def test_another_outcome_is_a_subgroup_only_if_named():
    columns = {"event": EVENTS, "days": DAYS, "pfi_event": EVENTS, "pfi_months": AGES, "sepsis": EVENTS}
    columns |= {"state": coded("Dead", "Alive"), "length_of_stay": AGES}
    columns |= {"age_years": AGES, "sex": coded("F", "M"), "er_status": coded("Positive", "Negative")}
    assert labels_of(columns, **FOLLOW_UP).subgroups == ["age_years", "sex", "er_status"]
    assert labels_of(columns, **FOLLOW_UP, subgroup="sepsis").subgroups == ["sepsis"]


@pytest.mark.parametrize(("days", "horizon"), [([0, 9, 0, 9, 3, 9], 3), ([367] * 6, 367)])
def test_the_default_horizon_lies_within_the_follow_up(days, horizon):
    assert labels_of({"event": EVENTS[:6], "days": days}, **FOLLOW_UP).kinds["event"].horizons == [horizon]
