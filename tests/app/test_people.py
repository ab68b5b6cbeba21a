import pandas as pd
import pytest

import longnote
from tests.support.files import write_csv
from tests.support.pages import get, shown, site_of

COLUMNS = ["patient_id", "given", "family", "mrn", "sex"]
ROWS = [
    ("a", "Zoé", "Former", "00-12", "F"),
    ("a", "Zoé", "Present", "34", "F"),
    ("b", "Same", "Name", "", "M"),
    ("c", "Same", "Name", "", "M"),
    ("34", "Other", "Person", "56", "M"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    longnote.ingest(pd.DataFrame({"patient_id": ["a", "unregistered"], "text": "Seen."}), out=folder / "out")
    patients = write_csv(folder / "patients.csv", [dict(zip(COLUMNS, row, strict=True)) for row in ROWS])
    return site_of(folder / "out", patients=patients)


@pytest.fixture
def people(site):
    return site.config["FOLDER"].view().people()


def test_a_patient_with_two_rows_is_shown_with_both_names_and_numbers(site):
    assert "Zoé Former / Zoé Present record 00-12 / 34 · female" in shown(site, "/chart", patient="a")


@pytest.mark.parametrize(
    ("typed", "exactly", "in_part"),
    [
        ("former, ZOE", ["a"], ["a"]),
        ("zoé pres", [], ["a"]),
        ("former present", [], []),
        ("12", ["a"], ["a"]),
        ("34", ["34", "a"], ["34", "a"]),
        ("Same Name", ["b", "c"], ["b", "c"]),
        ("unregistered", ["unregistered"], ["unregistered"]),
        ("(", [], []),
        ("0", [], []),
    ],
)
def test_whom_a_typed_name_or_number_means(people, typed, exactly, in_part):
    assert (people.called(typed), people.called(typed, in_part=True)) == (exactly, in_part)


def test_each_label_means_its_patient_alone(people):
    assert [people.called(people.label(patient_id)) for patient_id in people.ids] == [
        [patient_id] for patient_id in ["34", "a", "b", "c", "unregistered"]
    ]


def test_a_look_up_leads_to_the_chart_or_lists_those_who_fit(site):
    assert get(site, "/patients", who="56").location.startswith("/chart?patient=34&")
    assert "2 patients fit" in shown(site, "/patients", who="sam")
    assert "No patient was found" in shown(site, "/patients", who="nobody")
