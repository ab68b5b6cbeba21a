"""What would give a note's patient away is removed, before training and before measuring."""

from string import ascii_lowercase

import pytest

from longnote.tasks.adapt.cleaning import Cleaner
from longnote.tasks.adapt.sample import Sample

TEMPLATE = "Call us if the pain comes back. "


@pytest.fixture(scope="module")
def clean():
    charts = [[f"{TEMPLATE}The patient has a cough, and gout for {letter}s."] for letter in ascii_lowercase]
    return Cleaner.fit(charts, drops_templates=True)


def test_copied_sentences_stay_in_their_first_note_and_templates_in_none(clean):
    chart = [f"{TEMPLATE}gout for 3 years. a cough.", f"Gout for 4  years. {TEMPLATE}a rash.", "a cough."]
    assert clean(chart) == ["gout for 3 years. a cough.", "a rash."]


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("Okafor has gout.", "Gout again for Okafor", "Gout again for"),
        ("OKAFOR, ADA has GIST.", "GIST again for ada Okafor", "GIST again for"),
        ("McCoy has IgG.", "IgG again for McCoy", "IgG again for"),
        ("name: okafor\nhas gout.", "gout again for okafor", "gout again for"),
        ("Mrs Cough-Lee has gout.", "gout again for Lee", "gout again for"),
        ("mrn A12-3456 takes 500 mg.", "500 mg again for A12-3456", "500 mg again for"),
        ("born 1950-03-02 with gout.", "gout again for 1950-03-02", "gout again for"),
    ],
)
def test_a_name_or_record_number_is_in_one_note_only(clean, first, second, left):
    assert clean([first, second]) == [first, left]


def test_a_lone_note_gives_two_halves_that_share_no_name(clean):
    assert clean(["Okafor has gout. we saw Okafor today."]) == ["Okafor has gout.", "we saw  today."]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Die Pneumonie ist neu.", "Keine Pneumonie mehr"),
        ("NEW LOBAR PNEUMONIA.", "LOBAR PNEUMONIA HAS GONE"),
    ],
)
def test_capitals_mark_no_names_where_many_words_have_them(first, second):
    chart = [f"{first} Name: Okafor", f"{second} Okafor"]
    assert Cleaner.fit([chart], drops_templates=True)(chart) == [chart[0], second]


def test_a_sample_has_a_template_a_copy_and_a_name_only_where_each_first_stands():
    first = f"{TEMPLATE}Okafor fell on 2 steps. she has no pain."
    chart = [first, f"{TEMPLATE}Okafor fell on 3 steps. the hip has mended for Okafor", "she has no pain."]
    sample = Sample.draw((letter, chart) for letter in ascii_lowercase[:4])
    assert list(sample.charts()) == [[first, "the hip has mended for"]] * 4


def test_a_sample_spans_each_chart_and_cuts_a_lone_note_in_two():
    long_chart = [f"visit {letter}" for letter in "abcdefghi"]
    sample = Sample.draw([("1", long_chart), ("2", ["she fell. no pain."] * 2), ("3", ["fell"])])
    assert list(sample.charts()) == [long_chart[::2], ["she fell.", "no pain."]]
    assert sample.patients == 2
