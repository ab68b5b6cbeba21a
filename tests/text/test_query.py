import re
from contextlib import suppress

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longnote.errors import InputError
from longnote.text.query import Finder, Term, holds, parse, terms_of, wanted_terms
from longnote.text.query.pieces import pieces_of


@pytest.mark.parametrize(
    ("query", "read_as"),
    [
        ("a b OR c", "(a b) OR c"),
        ("a AND (b OR c)", "a (b OR c)"),
        ('a -b NOT c -"d e" -(f OR g)', 'a NOT b NOT c NOT "d e" NOT (f OR g)'),
        ("a or not b", "a or not b"),
        ("“chest  pain”, «b» „c“", '"chest pain" "b" "c"'),
        ("Rh(-) (CD20(+) OR ER-/PR-)", "Rh(-) (CD20(+) OR ER-/PR-)"),
        ("Tomography (CT scan) - score -2.5 (%).", "Tomography CT scan score -2.5"),
        ("a\u00a0(22\u2009mm)\tb", "a 22 mm b"),
        ("E. coli OR vitamin C. Then", "E. coli OR (vitamin C Then)"),
        ("She is Rh(-) with a variant (c.704del, p.", "She is Rh(-) with a variant c.704del p"),
        ('ORIF NOTE "OR"', 'ORIF NOTE "OR"'),
    ],
)
def test_a_query_is_read(query, read_as):
    assert str(parse(query)) == read_as
    assert parse(read_as) == parse(query)


@pytest.mark.parametrize(
    ("query", "at", "says"),
    [
        ('gout "chest pain', '"chest', "never closed"),
        ("a (b OR (c d)", "(b", "never closed"),
        ("a b) c", ") c", "never opened"),
        ("gout OR", "OR", "on each side"),
        ("(OR gout)", "OR", "on each side"),
        ("a AND OR b", "AND", "on each side"),
        ("gout NOT", "NOT", "after it"),
        ("gout NOT ?", "NOT", "no word to exclude"),
        ("gout *", "*", "needs letters"),
        ("word " * 30 + "(a OR b", "(a", "never closed"),
    ],
)
def test_an_error_points_at_its_place(query, at, says):
    with pytest.raises(InputError, match=says) as raised:
        parse(query)
    reason, shown, caret = str(raised.value).split("\n")
    assert shown[caret.index("^") :].startswith(at)
    assert f"character {query.index(at) + 1}:" in reason


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["x", "y", " ", " ", "\u00a0", "(", ")", '"', "-", "*", ".", " OR ", " NOT "]))
)
def test_no_word_of_a_query_is_lost(parts):
    query = "".join(parts)
    with suppress(InputError):
        read_as = str(parse(query))
        assert re.findall("[xy]", read_as) == re.findall("[xy]", query)


@pytest.mark.parametrize("query", ["", " ?! ", '""', "()", "(" * 500 + "a" + ")" * 500])
def test_a_query_without_a_word_or_an_end_is_refused(query):
    with pytest.raises(InputError):
        parse(query)


def test_a_tree_is_true_as_its_logic_says():
    tree = parse("a (b OR NOT c) NOT (d NOT a)")
    a, b, c, d = columns = (np.arange(16) >> np.arange(4)[:, None] & 1).astype(bool)
    has = dict(zip(terms_of(tree), columns, strict=True))
    assert holds(tree, has.get).tolist() == (a & (b | ~c) & ~(d & ~a)).tolist()
    assert holds(tree, lambda term: term.text == "a") is True
    assert wanted_terms(tree) == [Term("a"), Term("b")]


# Each mention is in braces.
@pytest.mark.parametrize(
    ("query", "marked", "language"),
    [
        (query, marked, "en")
        for query, marked in [
            ("HER2+", "{HER2+}, HER2-, {Her-2+}, HER2, {HER2(+)}"),
            ("HER2", "{HER2+} {HER2-} {HER 2} her 2 sons"),
            ("ER-/PR-", "ER+/PR- {ER-/PR-} {er-, pr-} ER-positive"),
            ("Rh-", "{Rh-}, Rh+ {Rh(-)}"),
            ("1.4", "{1.4} 4.1 11.4 1.45 1 4 {1.4}mg"),
            ("0.5", "{.5} {0.5} 5"),
            ("23", "2-3 {23}"),
            ("ALL", "All all {ALL} {A.L.L}. CALL"),
            ("all", "{All} {ALL}"),
            ("AID", "AIDS {AID} aid"),
            ("DVT", "{DVTs} {DVT's}"),
            ("DIABETES", "{diabetes}"),
            ('"CHEST PAIN"', "{chest pain}"),
            ('"severe AS"', "{Severe AS}; severe, as before"),
            ('"hepatitis A"', "{hepatitis a}, hepatitis B, hepatitis. A scan"),
            ("cerebritis", "cerebral {cerebritis}"),
            ("enteritis", "entered enteric"),
            ("metastasis", "{metastases} metastatic"),
            ("thrombi", "{thrombus} thrombin thrombosis"),
            ("diverticulum", "{diverticula} diverticular"),
            ("fractures", "{fracture} {fractured}"),
            ('"fracture"', "{Fracture} fractures"),
            ("vomiting", "{vomited} {vomits}"),
            ("rat", "rated {rats}"),
            ("test", "testes {tests}"),
            ("colon", "cola"),
            ("IL-6", "{IL6} {il-6} {IL 6} IL-60 Peoria, IL. 6 days"),
            ("covid", "{COVID}-19"),
            ('"type 2 diabetes"', "{type-2 diabetes}"),
            ("x-ray", "{xray} {X ray} {x-rays}"),
            ("500mg", "{500 mg} {500mg} 1500 mg"),
            ('"500 mg"', "{500mg}"),
            ("\u03bcg", "5{\u00b5g}"),
            ("Barre", "Guillain-{Barré} {Barre\u0301}"),
            ("fibrillation", "{\ufb01brillation}"),
            ("Crohn's", "{Crohn\u2019s} {Crohn} {Crohns} patient's"),
            ('"pleural effusion"', "{pleural\r\n  effusions}; pleural\n\neffusion; pleural. Effusion"),
            ("pneumothorax", "{pneumo-\nthorax} {pneumothoraces}"),
            ('"C. diff"', "{C. Diff} {c diff} CBC with diff"),
            ("C. diff", "{C.diff} Vitamin C, and a CBC with diff"),
            ("pneumothora*", "{pneumothorax} hydropneumothorax"),
            ("*ectomy", "post-{nephrectomy}"),
            ("*T2N0*", "{pT2N0M0} T2 N0"),
            ("E11.*", "{E11.9} E110"),
            ("P628Qfs*11", "p.{P628Qfs*11}, P628Qfs*12, P628Qfs 11"),
            ("HLA-B*57:01", "{HLA-B*57:01}, HLA-B*58:01, HLA-B*157:01"),
            ("TPMT*3A", "{TPMT*3A} TPMT*3C TPMT*13A"),
            ("250*", "{250.01} 1250"),
            ('"chest * pain"', "{chest wall pain}; chest pain"),
            ("高血压", "患者有{高血压}病史。高血。压"),
            ("癌", "肺{癌}です"),
            ("เบาหวาน", "เป็น{เบาหวาน}มา"),
            ("당뇨", "{당뇨} 당"),
        ]
    ]
    + [
        ("épanchement", "{Epanchements} épancher", "fr"),
        ('"derrame pleural"', "{derrames pleurales}", "es"),
        ("электроэнцефалография", "{Электроэнцефалографию}", "ru"),
        ("kuume", "{kuume} kuumes", "fi"),
    ],
)
def test_a_term_is_found_where_it_is_mentioned(query, marked, language):
    text = re.sub("[{}]", "", marked)
    found = enumerate(re.finditer("{(.*?)}", marked, re.DOTALL))
    expected = [
        (each.start() - 2 * n, each.end() - 2 * n - 2, " ".join(each[1].split())) for n, each in found
    ]
    finder = Finder(parse(query), language)
    assert finder.mentions(text) == expected
    assert not expected or passes(finder, [text]) == [True]


def passes(finder, texts):
    found = duckdb.execute("SELECT regexp_matches(unnest(?), ?)", [texts, finder.prefilter])
    return [row[0] for row in found.fetchall()]


def test_the_prefilter_passes_over_other_text():
    texts = ["It was as before", "BASAL", "severe AS."]
    assert passes(Finder(Term("AS")), texts) == [False, False, True]
    assert passes(Finder(Term("боль")), ["другое слово", "Боль"]) == [False, True]


SPELLINGS = [
    *("fi", "\ufb01", "FI", "f.i", "f\u00adi", "\ufb03", "ss", "ß", "\u017f", "s", "S"),
    *("e", "é", "E\u0301", "\U0001d41e"),
    *("IL", "6", "\uff16", "0.5", ".5", "½", "\u2162", "iii", "x", "й", "и\u0306", "\u0130", "\u0149", "\u1fb3"),
    *("高", "\uf98e", "が", "か\u3099", "\uff76\uff9e", "น้ำ", "당", "\u1103\u1161\u11bc", "\u05d1\u05bc\u05b8"),
]  # fmt: skip
GAPS = [
    " ",
    " ",
    "-",
    "-\n",
    "\n",
    ". ",
    ".",
    "+",
    "- ",
    "(-)",
    "'s",
    "/",
    "\u2013 ",
    "\u00a0",
    "\u2011",
    "*",
]
FRAGMENTS = st.lists(st.sampled_from(SPELLINGS + GAPS), min_size=1, max_size=10)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(FRAGMENTS, min_size=1, max_size=5), st.data())
def test_the_shortcuts_miss_nothing_that_a_whole_reading_finds(fragments, data):
    texts = ["".join(each) for each in fragments]
    pieces = list(pieces_of(texts[0]))
    if not pieces:
        return
    first = data.draw(st.integers(0, len(pieces) - 1))
    chosen = pieces[first : first + data.draw(st.integers(1, 3))]
    folded = " ".join(piece.text + piece.sign for piece in chosen)
    cut = data.draw(st.integers(0, len(folded)))
    written = texts[0][chosen[0].start : chosen[-1].end]
    for typed in (written, folded, folded.upper(), folded[:cut] + "*", "*" + folded[cut:]):
        try:
            term = parse(f'"{typed}"' if len(typed.split()) > 1 else typed)
        except InputError:
            continue
        finder = Finder(terms_of(term)[0])
        for text, is_passed in zip(texts, passes(finder, texts), strict=True):
            whole = finder.mentions_among(text, pieces_of(text))
            assert finder.mentions(text) == whole, (typed, text)
            assert is_passed or not whole, (typed, text)
