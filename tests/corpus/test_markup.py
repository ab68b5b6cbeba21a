"""RTF and HTML become the text that a reader of the document would see."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longnote.corpus.formats.markup.html import text_of_html
from longnote.corpus.formats.markup.rtf import text_of_rtf

FONTS = r"{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset2{\*\panose 05}Symbol;}{\f2\fcharset78 Mincho;}}"
LINK = r'{\field{\*\fldinst{HYPERLINK "page"}}{\fldrslt{\ul see}}} '


@pytest.mark.parametrize(
    "old",
    [
        "<del>50</del>",
        "<S><b>5</b>0</S>",
        "<strike>50</strike>",
        '<span style="color: red; TEXT-DECORATION: underline line-through">50</span>',
        "<span style='text-decoration-line:line-through'>50</span>",
        '<span style="display : none !important"><span>5</span>0</span>',
        '<span style="visibility:hidden">50</span>',
        "<span hidden>50</span>",
        '<span hidden class="a">50</span>',
        '<span class="a gone">50</span>',
        "<!-- 50 > 5 -->",
        "<script>if (a<b) c = '<p>50'</script>",
    ],
)
def test_html_loses_what_is_struck_out_or_hidden(old):
    head = "<head><title/><style><!-- /* a */ p.x, span.gone {display: none} --></style></head>"
    assert text_of_html(f"<html>{head}<p>Dose {old}<ins>5</ins> mg</p>") == "Dose 5 mg"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("x10<sup>9</sup>/L, 10<sup>-<b>3</b></sup>, 2<sup>nd</sup>", "x10^9/L, 10^-3, 2nd"),
        ('m<span style="vertical-align:super">2</span> <sup>18</sup>F', "m^2 18F"),
        ("SpO<sub>2</sub>98%, H<sub>2</sub>O, 10<sub>2</sub>", "SpO2 98%, H2O, 10_2"),
        ('5 <font face="Symbol">m</font>g', "5 μg"),
        ("<input type=checkbox>fever<input type=checkbox checked>cough", "[ ] fever [x] cough"),
        ("<select><option>yes<option selected>no</select><input value=7>", "no 7"),
        ("<p hidden>a<p>b<img hidden>c", "bc"),
        ("<style>.t {display:none} .t.on {display:block}</style><p class='t on'>a", "a"),
        ("<style>@media print {.t {display:none}}</style><p class=t>a", "a"),
        ("a</p>b</br>c<o:p></o:p><![if !supportLists]>d<![endif]>", "a\n\nb\ncd"),
        ("<html><body>a</body></html><html><body>b</body></html>c", "a\n\nb\n\nc"),
        ('<?xml version="1.0" encoding="latin-1"?><meta charset="latin-1"><a title="a>b">é</a>', "é"),
        ("<font>a " * 400, "a " * 399 + "a"),
    ],
    ids=lambda value: value[:30],
)
def test_html_keeps_its_meaning(html, text):
    assert text_of_html(html) == text


@pytest.mark.parametrize(
    "typed",
    [
        "Keep SBP <goal and K >4",
        "K <a week ago, Na >130, dose <b if QTc >500",
        "<5 mm, <name>, <Patient Name>, <someone@example.org>",
        "<![see note] now",
        "<!-- never closed",
        "<s> and <title> are never closed",
        "if <patient's goal, call",
        "K <a " * 2000 + "end",
    ],
    ids=lambda value: value[:30],
)
def test_what_was_typed_into_html_stays(typed):
    assert text_of_html(f"<html><p>{typed}</p><p>It's <b>done</b>.</p>") == f"{typed}\n\nIt's done."


def test_html_that_is_nested_without_end_is_kept_as_written():
    html = "<b>a" * 3000 + "</i>" * 3000
    assert text_of_html(html) == html


@pytest.mark.parametrize(
    ("rtf", "text"),
    [
        (r"Dose {\deleted 50}{\revised 5} mg", "Dose 5 mg"),
        (r"Dose \strike 50\strike0 5{\striked1 0} mg", "Dose 5 mg"),
        (r"Dose \v\strike 5\strike0\'30\u48?\plain 5 mg", "Dose 5 mg"),
        (r"x10{\super 9}/L, m\up6 2\up0 , O\sub 2\nosupersub 98", "x10^9/L, m^2, O2 98"),
        (r"5 {\f1 m}g {\f1\'b3}2 {\f1\u-3933\'a3}3", "5 μg ≥2 ≤3"),
        (r'5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol"}{\fldrslt}}g', "5 μg"),
        (r"{\f2\'93\'fa\'96\'7b\'83A} \'b0", "日本ア °"),
        (r"\ansicpg99999 \uc2\u233ab\'e9 \uc1\u-10179?.", "éé \ufffd."),
        (r"a{\pict\bin3 }{}}b{\*\unknown c{d}}\par e\cell f\{\}", "ab\ne|f{}"),
        (r"a{\footnote b}c{\shp{\*\shpinst{\sp{\sn x}}{\shptxt d}}{\shprslt d}}", "a\nb\nc\nd"),
        (r"\v a}{\rtf1 First.}{\rtf1 Second.} Signed.{", "First.\nSecond. Signed."),
        (LINK * 1000, "see " * 999 + "see"),
    ],
    ids=lambda value: value[:30],
)
def test_rtf_keeps_its_meaning(rtf, text):
    assert text_of_rtf(rf"{{\rtf1\ansi{FONTS}{rtf}}}") == text


PIECES = r"{ } \ \' \'8 \u \u-1 \u55357 \u9999999999 \uc-1 \bin9 \bin-9 \f2 \* \ansicpg0 < > </ <![ <!-- --> ' &#xd83d;"


@given(st.lists(st.sampled_from([*PIECES.split(), "<p", "</p>", "<style>", "</style>", "a", " ", "\0"])))
def test_no_markup_is_too_odd_to_store(pieces):
    odd = "".join(pieces)
    assert text_of_rtf(rf"{{\rtf1{FONTS}Seen. {odd}").encode().startswith(b"Seen.")
    assert text_of_html(f"<html>Seen. {odd}").encode().startswith(b"Seen.")


def test_odd_notes_are_read_with_the_others(ingest):
    notes = {
        rf"{{\rtf1{FONTS}\f2\'93\'fa}}": "日",
        "<p><![see note]</p>": "<![see note]",
        "a\ud83d": "a\ufffd",
    }
    frame = pd.DataFrame({"patient_id": "p", "text": pd.Series(list(notes), dtype=object)})
    assert {note["text"] for note in ingest(frame).values()} == set(notes.values())
    assert list(frame["text"]) == list(notes)
