import random
import re

import pandas as pd
import pytest

import longnote
from longnote.corpus import parts
from longnote.tasks.find import language, scanning

NOTES = [
    ("a1", "has", "2024-01-10", "Radiology", "ICU", 0, "Small pleural effusion. Gout."),
    ("a2", "has", "2024-03-10", "Nursing", "ICU", 0, "No effusion. Takes allopurinol."),
    ("b1", "denies", "2024-01-10", "Radiology", "Ward", 0, "No effusions. Gout, and no allopurinol."),
    ("c1", "=hedged", "2024-02-10", "Radiology", "Ward", 0, "Possible effusion."),
    ("d1", "relative", "2024-02-10", "Nursing", "Ward", 0, "Her mother had an effusion."),
    ("e1", "error", "2024-02-10", "Nursing", "Ward", 1, "Large effusion."),
    ("f1", "007", None, "Nursing", "Ward", 0, "Started on adalimumab."),
]
COLUMNS = ["note_id", "patient_id", "chartdate", "category", "ward", "is_error", "text"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("find") / "out"
    longnote.ingest(pd.DataFrame(NOTES, columns=COLUMNS), keep_column="ward", out=out)
    return out


def ingested(folder, texts):
    longnote.ingest(pd.DataFrame({"patient_id": list(texts), "text": list(texts.values())}), out=folder)
    return folder


def patients_of(out):
    return pd.read_csv(out / "find/patients.csv", dtype={"patient_id": str})


def found(out, query, **options):
    longnote.find(query, out=out, **options)
    return set(patients_of(out).query("match == 1")["patient_id"])


@pytest.mark.parametrize(
    ("query", "options", "expected"),
    [
        ("effusion", {}, {"has", "'=hedged"}),
        ("effusion", {"status": "affirmed"}, {"has"}),
        ("effusion", {"status": ["negated", "family"]}, {"has", "denies", "relative"}),
        ("effusion allopurinol", {}, {"has"}),  # in two notes
        ("gout NOT allopurinol", {}, {"denies"}),
        ("NOT effusion", {}, {"denies", "relative", "007"}),
        ("NOT gout", {"patient": ["has", "007"]}, {"007"}),
        ("effusion OR *mab", {"since": "2024-01-11"}, {"'=hedged"}),
        ("gout NOT allopurinol", {"until": "2024-01-10"}, {"has", "denies"}),
        ("effusion", {"category": " radiology", "where": "Ward=icu"}, {"has"}),
    ],
)
def test_who_matches(out, query, options, expected):
    assert found(out, query, **options) == expected
    assert len(patients_of(out)) == 6


def test_every_mention_is_listed_with_its_place_and_status(out):
    longnote.find("(effusion OR effusion*) -allopurinol", out=out)
    mentions = pd.read_parquet(out / "find/mentions.parquet")
    texts = {note[0]: note[-1] for note in NOTES}
    listed = [
        (m.note_id, texts[m.note_id][m.start : m.end], m.status, m.excludes) for m in mentions.itertuples()
    ]
    assert sorted(listed) == [
        ("a1", "effusion", "affirmed", False),
        ("a2", "allopurinol", "affirmed", True),
        ("a2", "effusion", "negated", False),
        ("b1", "allopurinol", "negated", True),
        ("b1", "effusions", "negated", False),
        ("c1", "effusion", "uncertain", False),
        ("d1", "effusion", "family", False),
    ]
    assert str(mentions.set_index("note_id").loc["c1", "note_date"]) == "2024-02-10"


def test_the_terminal_has_counts_and_forms_and_no_log_or_file_has_a_word(out, cli):
    said = cli("find", "(effusion OR *mab OR cervicitis) NOT allopurinol", "--out", out)
    assert said.out.splitlines()[3:] == [
        "match: 2 of 6 patients, in 2 notes",
        "  Only denied: 1 patient, in 1 note",
        "  Only hypothetical or family: 1 patient",
        "  Excluded by NOT: 1 patient",
        "  Forms of effusion: effusion (4), effusions (1)",
        "  Forms of *mab: adalimumab (1)",
        "  Forms of cervicitis: none in these notes",
        "  Forms of allopurinol: allopurinol (2)",
    ]
    quiet = cli("find", "*mab", "--no-forms", "--out", out)
    returned = repr(longnote.find("*mab", out=out))
    assert "mab" not in said.err + quiet.out + returned + (out / "find/summary.json").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": "(gout"}, "character 1"),
        ({"query": "gout not allopurinol"}, "Write NOT in capitals"),
        ({"queries": pd.DataFrame({"query_id": ["q7"], "text": ["gout or edema"]})}, "q7 .* OR in capitals"),
        ({"queries": pd.DataFrame({"query_id": ["q7"], "text": ["gout OR"]})}, "Correct the query q7"),
        ({"queries": pd.DataFrame({"query_id": ["MRN"], "text": ["gout"]})}, "two meanings"),
        ({"query": "gout", "category": ["Nursing", "Radio"]}, "'Radio'. They have: Nursing, Radiology"),
        ({"query": "gout", "since": "2030-01-01"}, "No note is left"),
        ({"query": "gout", "lookback_days": 30}, "need examples"),
        ({"query": "gout", "language": "de"}, "count every mention"),
    ],
)
def test_refusals(out, options, message):
    with pytest.raises(longnote.InputError, match=message):
        longnote.find(out=out, **options)


def test_a_file_of_queries_that_was_typed_by_hand(out, tmp_path):
    (tmp_path / "queries.csv").write_text('query_id,text\nmatch,"effusion pleural" OR adalimumab\n')
    with pytest.raises(longnote.InputError, match="quotes"):
        longnote.find(queries=tmp_path / "queries.csv", out=out)
    assert found(out, None, queries=tmp_path / "queries.csv", quotes="none") == {"007"}


def test_an_example_counts_only_what_was_known_by_then(out):
    times = ["2024-04-01", "2024-01-10", "2024-02-01", "2024-04-01", "2024-04-01"]
    rows = pd.DataFrame({"patient_id": ["has", "has", "has", "007", "stranger"], "prediction_time": times})
    queries = pd.DataFrame({"query_id": ["gout", "untreated"], "text": ["gout", "gout -allopurinol"]})
    longnote.find(queries=queries, examples=rows, out=out)
    written = patients_of(out)
    assert written["prediction_time"].tolist() == [f"{day} 00:00:00" for day in times]
    assert written["gout"].tolist() == [1, 0, 1, 0, 0]
    assert written["untreated"].tolist() == [0, 0, 1, 0, 0]
    longnote.find(queries=queries, examples=rows, lookback_days=30, out=out)
    assert patients_of(out)["gout"].tolist() == [0, 0, 1, 0, 0]
    longnote.find("allopurinol", examples=rows[1:], out=out)
    assert pd.read_parquet(out / "find/mentions.parquet").empty


def test_outcome_takes_the_columns_as_labels_and_as_covariates(tmp_path):
    ids = [f"={number}" if number % 7 else f"-{number}" for number in range(60)]
    texts = [f"{'Has' if n % 2 else 'No'} diabetes. {'Smoker' if n % 3 else 'Well'}." for n in range(60)]
    notes = pd.DataFrame({"patient_id": ids, "charttime": "2024-01-01T10:00+02:00", "text": texts})
    rows = pd.DataFrame(
        {"patient_id": ids, "prediction_time": "2024-01-01T10:30+02:00", "excess": range(-30, 30)}
    )
    queries = pd.DataFrame({"query_id": ["diabetes", "smokes"], "text": ["diabetes", "smok*"]})
    longnote.ingest(notes, out=tmp_path)
    longnote.find(queries=queries, examples=rows, out=tmp_path)
    study = {"outcome": "diabetes", "covariate": ["smokes", "excess"], "method": "tfidf", "seeds": 1}
    longnote.outcome(labels=tmp_path / "find/patients.csv", test_share=0.3, out=tmp_path, **study)
    used = pd.read_parquet(tmp_path / "outcome/examples.parquet").set_index("patient_id").loc[ids]
    assert used["label"].tolist() == [number % 2 for number in range(60)]
    assert "covariates" in set(pd.read_csv(tmp_path / "outcome/metrics.csv")["method"])
    assert patients_of(tmp_path)["excess"].tolist() == list(range(-30, 30))


def test_the_notes_show_their_language(tmp_path):
    french = {"1": "Il est admis pour une toux avec des crachats.", "2": "Pas de toux dans les suites."}
    assert found(ingested(tmp_path / "fr", french), "toux") == {"1"}

    german = {"1": "Der Patient kommt mit Husten und Fieber.", "2": "Kein Husten bei der Aufnahme."}
    out = ingested(tmp_path / "de", german)
    with pytest.raises(longnote.InputError, match=r"the notes are in de\."):
        longnote.find("Husten", out=out)
    assert found(out, "Husten", status="all") == {"1", "2"}
    assert pd.read_parquet(out / "find/mentions.parquet")["status"].isna().all()
    (tmp_path / "cues.txt").write_text("[negated before]\nkein")
    assert found(out, "Husten", cues=tmp_path / "cues.txt") == {"1"}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Nie stwierdza się gorączki. Pacjentka zgłasza ból głowy, nudności, osłabienie.", language.UNKNOWN),
        ("Ei yskää eikä päänsärkyä. Yöllä hikoilua, väsymystä. Lämpö normaali.", language.UNKNOWN),
        ("Ingen feber og ikke hoste. Har smerter.", "no"),
        ("Pasien datang dengan batuk dan tidak demam.", "id"),
        ("Guillain-Barré, Ménière. Fentanyl 50 µg, 25 µg, 25 µg, 12 µg.", "en"),
    ],
)
def test_only_what_could_be_english_is_taken_for_it(text, code):
    assert language.likely_language([text]) == code


def test_a_minus_in_brackets_denies_its_word(tmp_path):
    texts = {"1": "Fever(-), cough(+), Rh(-)", "2": "Fever(+) cough(\u2212)", "3": "Fever(-) cough(+)"}
    out = ingested(tmp_path, texts)
    assert [found(out, query) for query in ("fever", "cough", "Rh-")] == [{"2"}, {"1", "3"}, {"1"}]


def test_status_and_erase_reach_the_result(tmp_path):
    out = ingested(tmp_path, {"1": "Gout.", "2": "Gout again."})
    longnote.find("gout", out=out)
    assert longnote.status(out=out)["find"]["state"] == "done"
    longnote.ingest(pd.DataFrame({"patient_id": ["3"], "text": ["Well."]}), append=True, out=out)
    assert longnote.status(out=out)["find"]["state"] == "stale"
    longnote.erase(patient="1", confirm=True, out=out)
    assert [file.name for file in out.glob("find/[!.]*")] == []


WORDS = ["ka", "kalo", "lomi", "mika", "tuka", "vex", "zu", "no"]


def random_query(rng, depth=3):
    """A query, and what tells whether a patient's notes, as lists of words, match it."""
    kind = rng.choice(["word", "star", "phrase", *["and", "or", "not"] * depth])
    if kind in ("word", "star", "phrase"):
        first, second = rng.choices(WORDS, k=2)
        text = {
            "word": first,
            "star": rng.choice([f"{first}*", f"*{first}"]),
            "phrase": f'"{first} {second}"',
        }[kind]
        pattern = re.compile(rf"\b{text.strip(chr(34)).replace('*', '[a-z]*')}\b")
        return text, lambda notes: any(pattern.search(" ".join(note)) for note in notes)
    left, is_left = random_query(rng, depth - 1)
    right, is_right = random_query(rng, depth - 1)
    if kind == "not":
        return f"{rng.choice(['NOT ', '-'])}({left})", lambda notes: not is_left(notes)
    if kind == "and":
        return f"({left}) ({right})", lambda notes: is_left(notes) and is_right(notes)
    return f"({left}) OR ({right})", lambda notes: is_left(notes) or is_right(notes)


def check_against_a_plain_scan(seed, out, monkeypatch):
    monkeypatch.setattr(parts, "_NOTES_PER_BUCKET", 40)
    monkeypatch.setattr(parts, "_ROWS_PER_GROUP", 7)
    monkeypatch.setattr(scanning, "_BYTES_AT_ONCE", 100)
    rng = random.Random(seed)
    notes = pd.DataFrame(
        {
            "note_id": number,
            "patient_id": f"p{rng.randrange(60)}",
            "chartdate": f"2024-01-{rng.randint(10, 19)}",
            "is_error": rng.random() < 0.1,
            "words": rng.choices(WORDS, k=rng.randint(1, 5)),
        }
        for number in range(150)
    )
    texts = [rng.choice([" ", ", ", "\n", "  "]).join(words) for words in notes["words"]]
    longnote.ingest(notes.drop(columns="words").assign(text=texts), out=out)
    queries = {f"q{number}": random_query(rng) for number in range(15)}
    table = pd.DataFrame({"query_id": list(queries), "text": [text for text, _ in queries.values()]})
    longnote.find(queries=table, status="all", since="2024-01-12", out=out)

    charts = (
        notes.query("not is_error and chartdate >= '2024-01-12'").groupby("patient_id")["words"].agg(list)
    )
    written = patients_of(out).set_index("patient_id")
    assert sorted(written.index) == sorted(set(notes["patient_id"]))
    for query_id, (text, matches) in queries.items():
        expected = {patient for patient, chart in charts.items() if matches(chart)}
        assert set(written.index[written[query_id] == 1]) == expected, text


@pytest.mark.parametrize("seed", range(2))
def test_counting_every_status_is_a_plain_scan(seed, tmp_path, monkeypatch):
    check_against_a_plain_scan(seed, tmp_path, monkeypatch)


def test_ray_gives_the_same_and_gets_the_users_cues(shared_ray, tmp_path, monkeypatch):
    check_against_a_plain_scan(2, tmp_path / "out", monkeypatch)
    (tmp_path / "cues.txt").write_text("[family before]\nzu")
    assert found(tmp_path / "out", "vex", status="family") == set()
    assert found(tmp_path / "out", "vex", status="family", cues=tmp_path / "cues.txt") != set()
