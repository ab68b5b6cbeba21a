"""What a query finds, and in which order. The model is random, so the words alone must settle it."""

import pandas as pd
import pytest

import longnote
from longnote.tasks.search import reading, rounds, terms
from longnote.text.query import Finder, parse
from tests.support.files import write_csv

FILLER = "Seen on the ward, and the plan was discussed with her at some length."
# In each pair the rival is shorter, or repeats its words, so BM25 alone would put it first.
NOTES = {
    "her2": f"Gastric carcinoma, HER2+. {FILLER}",
    "her2 rival": "Carcinoma, HER2-.",
    "decimal": f"Steady, with creatinine 1.4 today. {FILLER}",
    "decimal rival": "Creatinine 4.1.",
    "leukaemia": f"In maintenance for ALL. {FILLER}",
    "leukaemia rival": "All well. All creams renewed, all of them.",
    "down": f"Girl with Down syndrome. {FILLER}",
    "down rival": "Sat down, lay down.",
    "hepatitis": f"Serology confirms hepatitis A. {FILLER}",
    "hepatitis rival": "Hepatitis B, hepatitis C. A scan.",
    "cerebritis": f"Early cerebritis. {FILLER}",
    "cerebritis rival": "Cerebral angiogram. Cerebral perfusion. Cervical collar.",
    "singular": f"One metastasis. {FILLER}",
    "plural": "Metastases, many metastases. Small emboli.",
    "spellings": f"IL6 and CA 125 raised, 500mg given for \ufb01brillation in Guillain-Barré and COVID-19. {FILLER}",
    "allele": "Carries TPMT*3C.",
    "other allele": "Carries TPMT*13C.",
    "long word": "Назначена электроэнцефалография.",
    "chinese": "患者有高血压病史十年。",
    "gout": f"Gout flare. {FILLER}",
    "gout treated": "Gout on allopurinol after nephrectomy.",
    "gout untreated": "Gout. No allopurinol.",
    "effusion": f"{FILLER} Small left pleural\neffusion. {FILLER}",
    "effusions": f"{FILLER} Bilateral pleural effusions. {FILLER}",
    "effusion later": "No pleural effusion.",
    "effusion in mother": "Her mother had a pleural effusion.",
    "effusion far from its no": "No mass, rash, cough, fever, wheeze, stridor, bruit, murmur, clubbing, jaundice, "
    "pallor, cyanosis, tremor, ataxia, weakness, swelling, bruising or pleural effusion.",
} | {f"denial {number}": "No pleural effusion. " * (1 + number % 3) for number in range(30)}


@pytest.fixture(scope="module")
def out(tmp_path_factory, tiny_model):
    rows = [*NOTES.items(), ("effusion later", f"{FILLER} There is now a pleural effusion.")]
    out = tmp_path_factory.mktemp("queries")
    longnote.index(pd.DataFrame(rows, columns=["patient_id", "text"]), out=out, model=tiny_model())
    return out


@pytest.fixture(scope="module")
def index(out):
    return longnote.Index.open(out)


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(rounds, "DEPTHS", (6, 24, 96))


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("HER2+", ["her2"]),
        ("creatinine 1.4", ["decimal", "decimal rival"]),
        ("ALL", ["leukaemia"]),
        ("Down", ["down", "down rival"]),
        ("hepatitis A", ["hepatitis", "hepatitis rival"]),
        ("cerebritis", ["cerebritis"]),
        ("metastasis", ["singular", "plural"]),
        ("embolus", ["plural"]),
        *[(query, ["spellings"]) for query in ("IL-6", "CA125", "500 mg", "fibrillation", "Barre", "covid")],
        ("электроэнцефалография", ["long word"]),
        ("高血压", ["chinese"]),
    ],
)
def test_plain_words_put_those_first_who_have_them(index, query, first):
    hits = index.search(query, 4)
    assert (len(hits), hits["patient_id"].tolist()[: len(first)]) == (4, first)
    assert hits["has_query_word"].tolist() == [True] * len(first) + [False] * (4 - len(first))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('"gout" NOT allopurinol', {"gout", "gout untreated"}),
        ('"gout" -"on allopurinol"', {"gout", "gout untreated"}),
        ('"gout flare" OR "many metastases"', {"gout", "plural"}),
        ("(HER2- OR ALL) carcinoma", {"her2 rival", "leukaemia"}),
        ("*ectomy", {"gout treated"}),
        ("cereb* -cerebritis", {"cerebritis rival"}),
        ('"metastasis"', {"singular"}),
        ("TPMT*3C", {"allele"}),
        ("zebra*", set()),
    ],
)
def test_the_rest_of_a_query_filters(index, query, expected):
    assert set(index.search(query, 100)["patient_id"]) == expected


def test_an_exclusion_beside_plain_words_leaves_everyone_else(index):
    assert set(NOTES) - set(index.search("gout -allopurinol", 100)["patient_id"]) == {"gout treated"}


@pytest.mark.parametrize("query", ["pleural effusion", '"pleural effusion"', "patient with effusion*"])
def test_those_who_state_it_lead_however_many_deny_it(index, short_rounds, query):
    hits = index.search(query, 35).set_index("patient_id")
    assert set(hits.index[:3]) == {"effusion", "effusions", "effusion later"}
    assert hits["status"].value_counts().to_dict() == {"negated": 31, "affirmed": 3, "family": 1}
    assert hits["score"].is_monotonic_decreasing


def test_a_query_that_denies_something_looks_for_the_denial(index):
    assert index.search("no pleural effusion", 3)["status"].tolist() == ["negated"] * 3


@pytest.mark.parametrize("query", ["effusion", "plan for gout", '"effusion" OR plan'])
def test_the_order_is_the_same_for_any_number_of_hits(index, short_rounds, query):
    every = index.search(query, 100)
    for count in (3, 20):
        pd.testing.assert_frame_equal(index.search(query, count), every.head(count))


def test_only_the_passages_that_might_lead_are_read(index, monkeypatch):
    read = []
    monkeypatch.setattr(rounds, "read_passage", lambda *given: read.append(1) or reading.read_passage(*given))
    assert index.search("pleural cerebritis seen on the ward by a zebra", 1)["patient_id"][0] == "cerebritis"
    assert 0 < len(read) < 10


def test_a_phrase_is_found_wherever_the_passages_end(tmp_path, tiny_model):
    """Each letter is a token."""
    notes = [{"patient_id": str(n), "text": "z " * n + "a b c d e f g h i j" + " z" * 20} for n in range(18)]
    longnote.index(pd.DataFrame(notes), out=tmp_path, model=tiny_model(), window=16, stride=14)
    hits = longnote.Index.open(tmp_path).search('"a b c d e f g h i j"', 20)
    assert (len(hits), hits["has_query_word"].all()) == (18, True)


@pytest.mark.parametrize(
    "query", ["IL-6", "IL6", "CA-125", "COVID19", "GuillainBarre", "HER2", "ALL", "高", "h*s"]
)
def test_a_filter_finds_whom_a_scan_of_the_notes_does(index, query):
    finder = Finder(parse(query))
    expected = {patient for patient, text in NOTES.items() if finder.mentions(text)}
    assert expected and set(index.search(f"{query} OR zebra", 100)["patient_id"]) == expected


def test_a_wildcard_that_stands_for_too_much_is_refused(index, monkeypatch):
    monkeypatch.setattr(terms, "_MOST_EXPANSIONS", 3)
    with pytest.raises(longnote.InputError, match="Give more letters"):
        index.search("c*")


def test_the_terminal_marks_denials_and_names_what_no_note_holds(out, cli, tmp_path):
    shown = cli("search", "allopurinol cervicitis", "--hits", 2, "--out", out).out.splitlines()
    first, second = (line for line in shown if "Patient" in line)
    assert ("gout treated" in first, "[" in first, "[negated" in second) == (True, False, True)
    assert shown[-1] == "No note in the index holds: cervicitis."

    queries = write_csv(tmp_path / "q.csv", [{"query_id": "q7", "text": "gout (flare"}])
    refusal = cli("search", "--queries", queries, "--out", out).err
    assert "query q7" in refusal and "character 6" in refusal and "flare" not in refusal
