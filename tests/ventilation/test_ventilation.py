import os
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import longnote
from tests.support import s3
from tests.support.cluster import CHECKOUT

# The open MIMIC-III demo, with mimic-code's own episodes beside it.
DEMO = Path(os.environ.get("MIMIC_DEMO", CHECKOUT.parent / "shared/data/mimic3_demo"))

ADMITTED = datetime(2150, 1, 1, 12)
START = ADMITTED + timedelta(days=1)  # of ventilation; hours below count from here
SECOND = 1 / 3600
VENTILATED, OXYGEN, EXTUBATED = (445, "1"), (467, "Cannula"), (640, "Extubated")


def at(hours):
    return START + timedelta(seconds=round(hours * 3600))


def charted(*spans):
    """A ventilator setting every four hours of each span, then an extubation."""
    rows = [(hour, *VENTILATED) for start, end in spans for hour in range(start, int(end), 4)]
    return rows + [(end, *EXTUBATED) for _, end in spans]


def stay(**changes):
    usual = {"chart": charted((0, 60)), "procedures": [], "codes": ["4019"], "notes": [(1, "Nursing")]}
    usual |= {
        "dob": datetime(2100, 1, 1),
        "dod": None,
        "origin": "EMERGENCY ROOM ADMIT",
        "earlier_stay": False,
    }
    return usual | changes


def write_tables(folder, stays):
    rows = {
        name: []
        for name in ("PATIENTS", "ADMISSIONS", "ICUSTAYS", "DIAGNOSES_ICD", "CHARTEVENTS", "NOTEEVENTS")
    }
    rows["PROCEDUREEVENTS_MV"] = [{"ICUSTAY_ID": "other", "ITEMID": 1, "STARTTIME": START}]
    titles = {"V596": "Liver donors", "4019": "Hypertension"}
    rows["D_ICD_DIAGNOSES"] = [{"ICD9_CODE": code, "LONG_TITLE": title} for code, title in titles.items()]
    for name, facts in stays.items():
        ids = {"SUBJECT_ID": name, "HADM_ID": name, "ICUSTAY_ID": name}
        rows["PATIENTS"].append(ids | {"GENDER": "M", "DOB": facts["dob"], "DOD": facts["dod"]})
        rows["ADMISSIONS"].append(ids | {"ADMISSION_LOCATION": facts["origin"], "ETHNICITY": "ASIAN - THAI"})
        rows["ICUSTAYS"].append(ids | {"INTIME": ADMITTED})
        if facts["earlier_stay"]:
            rows["ICUSTAYS"].append(ids | {"ICUSTAY_ID": "z", "INTIME": ADMITTED - timedelta(seconds=1)})
        rows["DIAGNOSES_ICD"] += [ids | {"ICD9_CODE": code} for code in facts["codes"]]
        for hour, item, value, *error in facts["chart"]:
            rows["CHARTEVENTS"].append(
                ids | {"CHARTTIME": at(hour), "ITEMID": item, "VALUE": value, "ERROR": len(error)}
            )
        rows["PROCEDUREEVENTS_MV"] += [
            ids | {"STARTTIME": at(hour), "ITEMID": item} for hour, item in facts["procedures"]
        ]
        for hour, category, *error in facts["notes"]:
            note = {
                "CHARTTIME": at(hour),
                "CATEGORY": category,
                "ISERROR": len(error),
                "TEXT": "three short words",
            }
            rows["NOTEEVENTS"].append(ids | note | {"ROW_ID": f"{name}: {hour:g} {category}"})
    for table, content in rows.items():
        pd.DataFrame(content).to_csv(folder / f"{table}.csv.gz", index=False)
    return folder


# A chart, and its episodes in hours.
EPISODES = {
    "gap of 8 hours": ([(0, *VENTILATED), (8, *VENTILATED)], [(0, 8)]),
    "gap over 8 hours": ([(h, *VENTILATED) for h in (0, 1, 9 + SECOND, 10)], [(0, 1), (9 + SECOND, 10)]),
    "one time only": ([(0, *VENTILATED)], []),
    "reintubated": (charted((0, 2), (3, 5)), [(0, 2), (3, 5)]),
    "oxygen between": ([*((h, *VENTILATED) for h in (0, 1, 3, 4)), (2, *OXYGEN)], [(0, 1), (3, 4)]),
    "oxygen while ventilated": ([*((h, *VENTILATED) for h in (0, 1, 2)), (1, *OXYGEN)], [(0, 2)]),
    "error and remark": (
        [(0, *VENTILATED), (1, *VENTILATED), (2, *VENTILATED, "error"), (3, 720, "Other/Remarks")],
        [(0, 1)],
    ),
}

DIED = (ADMITTED + timedelta(days=90)).replace(hour=0)

# A stay, and what it is under the paper's rules and under the released code's: out, in, prolonged or died.
CASES = {
    "usual": (stay(), "in", "in"),
    "second stay": (stay(earlier_stay=True), "out", "out"),
    "just 18": (stay(dob=datetime(2132, 1, 1)), "in", "in"),
    "a day under 18": (stay(dob=datetime(2132, 1, 2)), "out", "out"),
    "over 89": (stay(dob=datetime(1850, 1, 1)), "in", "in"),
    "second day of 6 hours": (stay(chart=charted((0, 30))), "out", "out"),
    "second day over 6 hours": (stay(chart=charted((0, 30 + SECOND))), "in", "out"),
    "span under 42 hours": (stay(chart=charted((0, 42 - SECOND))), "in", "out"),
    "span of 42 hours": (stay(chart=charted((0, 42))), "in", "in"),
    "two short spells far apart": (stay(chart=charted((0, 2), (200, 202))), "out", "prolonged"),
    "span under 162 hours": (stay(chart=charted((0, 162 - SECOND))), "in", "in"),
    "span of 162 hours": (stay(chart=charted((0, 162))), "in", "prolonged"),
    "eighth day under 6 hours": (stay(chart=charted((0, 174 - SECOND))), "in", "prolonged"),
    "eighth day of 6 hours": (stay(chart=charted((0, 174))), "prolonged", "prolonged"),
    "eighth day later, in two spells": (
        stay(chart=charted((0, 168), (240, 243), (250, 253))),
        "prolonged",
        "prolonged",
    ),
    "died on day 90": (stay(dod=DIED), "died", "died"),
    "died on day 91": (stay(dod=DIED + timedelta(days=1)), "in", "died"),
    "died 91.5 days after ventilation": (stay(dod=DIED + timedelta(days=3)), "in", "died"),
    "died 92.5 days after ventilation": (stay(dod=DIED + timedelta(days=4)), "in", "in"),
    "died on the day of admission": (stay(dod=ADMITTED.replace(hour=0)), "died", "died"),
    "transferred": (stay(origin="TRANSFER FROM HOSP/EXTRAM"), "out", "in"),
    "no note in time": (
        stay(notes=[(-SECOND, "Nursing"), (48 + SECOND, "Nursing"), (1, "Physician ")]),
        "out",
        "out",
    ),
    "notes": (
        stay(notes=[(0, "Nursing/other"), (48, "Respiratory "), (49, "Nursing"), (2, "Nursing", "error")]),
        "in",
        "in",
    ),
    "weaned just before 48 hours": (stay(chart=charted((0, 48 - SECOND), (50, 60))), "in", "in"),
    "weaned at 48 hours": (stay(chart=charted((0, 48))), "in", "in"),
    **{
        code: (stay(codes=[code]), "out", "out") for code in ["3589", "3590", "3591", "35801", "1400", "1499"]
    },
    **{code: (stay(codes=[code]), "out", "out") for code in ["9400", "94159", "94830", "94899", "V596"]},
    **{
        code: (stay(codes=[code]), "in", "in")
        for code in ["35800", "3592", "1398", "1500", "9420", "94822", "01400"]
    },
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("mimic"), {name: case[0] for name, case in CASES.items()})


def build(tables, out, name, **options):
    longnote.cohort("ventilation", tables, out=out, **options)
    return pd.read_parquet(out / "cohort" / f"{name}.parquet")


@pytest.mark.skipif(not DEMO.is_dir(), reason="set MIMIC_DEMO to the folder of the MIMIC-III demo")
def test_episodes_equal_mimic_codes_and_are_written_without_notes(cli, tmp_path):
    result = cli("cohort", "ventilation", DEMO, "--out", tmp_path)
    assert (result.code, "No notes were found" in result.err) == (0, True)
    assert {path.name for path in (tmp_path / "cohort").glob("[!.]*")} == {
        "episodes.parquet",
        "flow.csv",
        "summary.json",
    }
    found = pd.read_parquet(tmp_path / "cohort/episodes.parquet")
    expected = pd.read_csv(DEMO / "expected_episodes_even_stays.csv", dtype=str).sort_values(
        ["icustay_id", "starttime"]
    )
    even = found[found["icustay_id"].astype(int) % 2 == 0]
    assert even.astype(str).to_numpy().tolist() == expected.to_numpy().tolist()


def test_episodes_begin_and_end_at_their_boundaries(tmp_path):
    stays = {name: stay(chart=chart) for name, (chart, _) in EPISODES.items()}
    stays["by procedure"] = stay(chart=[(h, *VENTILATED) for h in (0, 2, 3, 4)], procedures=[(2, 227194)])
    expected = {name: spans for name, (_, spans) in EPISODES.items()} | {"by procedure": [(0, 2), (3, 4)]}
    found = build(write_tables(tmp_path, stays), tmp_path / "out", "episodes")
    assert set(found.itertuples(index=False)) == {
        (name, at(start), at(end)) for name, spans in expected.items() for start, end in spans
    }


@pytest.mark.parametrize(("rules", "column"), [("paper", 1), ("released", 2)])
def test_each_rule_at_its_boundary(tables, tmp_path, rules, column):
    labels = build(tables, tmp_path, "labels", rules=rules)
    kinds = {(0, 0): "in", (1, 0): "prolonged", (0, 1): "died"}
    found = {
        row.patient_id: kinds[row.prolonged_ventilation, row.mortality_90d] for row in labels.itertuples()
    }
    assert dict.fromkeys(CASES, "out") | found == {name: case[column] for name, case in CASES.items()}
    assert set(labels["prediction_time"]) == {at(48)}
    flow = pd.read_csv(tmp_path / "cohort/flow.csv")
    assert flow["stays"][0] - flow["stays_removed"].sum() == len(labels)


def test_only_the_still_ventilated_can_be_kept(tables, tmp_path):
    kept = set(build(tables, tmp_path, "labels", still_ventilated=True)["patient_id"])
    assert kept & {"weaned just before 48 hours", "weaned at 48 hours", "usual"} == {
        "weaned at 48 hours",
        "usual",
    }


def test_the_notes_are_those_of_the_first_48_hours_and_can_be_ingested(tables, tmp_path):
    notes = build(tables, tmp_path, "notes")
    assert notes.query("patient_id == 'notes'")["note_id"].tolist() == [
        "notes: 0 Nursing/other",
        "notes: 48 Respiratory",
    ]
    assert longnote.ingest(tmp_path / "cohort/notes.parquet", out=tmp_path)["notes"] == len(notes)
    everyone, admissions = pd.read_csv(tmp_path / "cohort/statistics.csv").iloc[0], len(notes) - 1
    assert everyone[["admissions", "male", "asian"]].tolist() == [admissions] * 3
    assert everyone["words"] == pytest.approx(3 * len(notes) / admissions, abs=0.01)
    assert everyone["age"] == pytest.approx((50 * (admissions - 2) + 18 + 90) / admissions, abs=0.01)


def test_a_cohort_that_is_built_again_leaves_out_an_erased_patient(tmp_path):
    tables = write_tables(tmp_path, {"erased": stay(), "other": stay()})
    out = tmp_path / "out"
    longnote.ingest(build(tables, out, "notes"), out=out)
    longnote.erase(patient="erased", out=out, confirm=True)
    assert set(build(tables, out, "notes")["patient_id"]) == {"other"}
    assert set(pd.read_parquet(out / "cohort/labels.parquet")["patient_id"]) == {"other"}
    assert set(pd.read_parquet(out / "cohort/episodes.parquet")["icustay_id"]) == {"other"}


def test_tables_that_a_spreadsheet_or_pandas_saved_give_the_same_cohort(tmp_path):
    clean = build(write_tables(tmp_path, {"1": stay()}), tmp_path / "clean", "notes")
    for path in tmp_path.glob("*.csv.gz"):
        table = pd.read_csv(path, dtype=str).replace({"HADM_ID": {"1": "1.0"}})
        path.with_suffix("").write_text("A title\n" + table.rename(columns=" {} ".format).to_csv(sep=";"))
        path.unlink()
    assert len(clean) > 0
    pd.testing.assert_frame_equal(build(tmp_path, tmp_path / "saved", "notes"), clean)


def test_the_tables_can_be_in_a_bucket(tables, bucket, tmp_path):
    remote = build(s3.upload(tables, f"{bucket}/mimic"), tmp_path / "remote", "labels")
    pd.testing.assert_frame_equal(remote, build(tables, tmp_path / "local", "labels"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "has no ICUSTAYS"),
        ("ICUSTAY_ID,SUBJECT_ID,HADM_ID\n1,1,1\n", "no column INTIME"),
        ("ICUSTAY_ID,SUBJECT_ID,HADM_ID,INTIME\n1,1,1,1/2/2150\n", "start with the year"),
        ("ICUSTAY_ID,SUBJECT_ID,HADM_ID,INTIME\n1,1,1,01/02/03 10:00\n", "start with the year"),
    ],
)
def test_a_faulty_table_is_named(cli, tmp_path, content, cause):
    (write_tables(tmp_path, {"1": stay()}) / "ICUSTAYS.csv.gz").unlink()
    if content:
        (tmp_path / "icustays.csv").write_text(content)
    result = cli("cohort", "ventilation", tmp_path, "--out", tmp_path / "out")
    assert (result.code, cause in result.err) == (2, True)


def test_a_folder_without_the_notes_is_refused(tmp_path):
    (write_tables(tmp_path, {"1": stay()}) / "NOTEEVENTS.csv.gz").unlink()
    with pytest.raises(longnote.InputError, match="has no NOTEEVENTS"):
        longnote.cohort("ventilation", tmp_path, out=tmp_path / "out")
