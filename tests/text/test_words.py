"""What a word is."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longnote.app.marks import places_of
from longnote.text.words import find_words, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HER2+, HER2-. her2- HER-2+", "her2+ her2- her2- her2+"),
        ("ER-/PR- ER+/PR+ (er-) ER+PR-", "er- pr- er+ pr+ er- er+ pr-"),
        ("O Rh-, Rh+ EGFR- HBsAg- guaiac+", "o rh- rh+ egfr- hbsag- guaiac+"),
        ("ER(+) cytokeratin(-) CD34\u2212 CD4\u207a PR\u2013 ER++", "er+ cytokeratin- cd34- cd4+ pr- er+"),
        ("3+ oedema, Gleason 3+4, ampicillin+sulbactam", "3+ oedema gleason 3 4 ampicillin sulbactam"),
        ("HER2-positive, X-ray, L4-L5, 3-5 days", "her2 positive x ray l4 l5 3 5 days"),
        ("Plan- rest\n- ER\n-PR - ok--no ER->ICU 1- go", "plan rest er pr ok no er icu 1 go"),
        ("pre- and postoperative CARCINOMA- chemo+/-RT", "pre and postoperative carcinoma chemo rt"),
        ("CRP- 12, ALT\u2013 30, ER-\n2. Rh-, 3", "crp 12 alt 30 er- 2 rh- 3"),
        ("creatinine 1.4. Then 4,1 or .5 (1,000).", "creatinine 1.4 then 4,1 or 0.5 1,000"),
        ("BP-120/80 Hb-12.5 2x3cm 10³ done.2 days", "bp 120 80 hb 12.5 2 x 3 cm 10 3 done 2 days"),
        ("pT2N0M0 HbA1c E11.9", "pt2n0m0 hba1c e11.9"),
        ("ALL, AS, Down, hepatitis A", "all as down hepatitis a"),
        ("C.diff, b.i.d. ___ O'Sullivan", "c diff bid o sullivan"),
        ("Электроэнцефалография: мой мои", "электроэнцефалография мой мои"),
        ("高血压。癌 HER2+乳癌", "高血 血压 癌 her2+ 乳癌"),
        ("मधुमेह रोग", "मधुमेह रोग"),
    ],
)
def test_the_words_of_a_text(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize(
    "spellings",
    [
        ("IL-6", "IL6", "il\u20116"),
        ("500 mg", "500mg", "500\u00a0MG"),
        ("5 \u03bcg", "5\u00b5g"),
        ("Barre", "Barré", "Barre\u0301"),
        ("fibrillation", "\ufb01brillation", "fibril\u00adlation"),
        ("Crohn", "Crohn's", "CROHN\u2019S"),
        ("COPD", "C.O.P.D.", "\uff23\uff2f\uff30\uff24"),
        ("ещё", "ЕЩЕ"),
    ],
)
def test_spellings_of_the_same_words(spellings):
    assert len({tuple(words(spelling)) for spelling in spellings}) == 1


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("高血压", "患者有高血压病史十年。"),
        ("アレルギー", "薬のアレルギーなし"),
        ("เบาหวาน", "ผู้ป่วยเป็นเบาหวานสองปี"),
    ],
)
def test_a_phrase_is_found_in_a_script_without_spaces(phrase, text):
    found = [word for word in find_words(text) if word.text in words(phrase)]
    assert [word.text for word in found] == words(phrase)
    assert text[found[0].start : found[-1].end] == phrase


def test_a_word_knows_its_place_and_how_it_was_written():
    text = "All \ufb01ne:  Crohn's, ALL, IgA, IL-6 pre- (HER2+)"
    found = list(find_words(text))
    written = ["All", "\ufb01ne", "Crohn's", "ALL", "IgA", "IL-6", "pre", "HER2+"]
    assert [text[word.start : word.end] for word in found] == written
    assert [word.unsigned for word in found if word.is_abbreviation] == ["all", "iga", "il6", "her2"]


def test_the_pages_mark_a_word_in_any_spelling_but_not_with_the_other_sign():
    text = "HER2- then HER-2+, Barré"
    assert [text[start:end] for start, end in places_of({"her2+", "barre"}, text)] == ["HER-2+", "Barré"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text() | st.text("aAsSЙ19.,;+-/()' \n\u0301\u037a\u00ad高"))
def test_words_are_the_same_with_and_without_places(text):
    found = list(find_words(text))
    assert [word.text for word in found] == words(text)
    assert all(word.text.split() == [word.text] for word in found)
    assert all(0 <= word.start < word.end <= len(text) for word in found)


def test_words_load_no_numerical_library():
    code = "import sys, longnote.text.tokenisers; print({'scipy', 'sklearn', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
