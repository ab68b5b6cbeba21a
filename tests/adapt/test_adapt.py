"""The command, by way of its static model."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer

import longnote
from longnote.corpus.parts import Corpus
from longnote.corpus.splits import Holdout
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.io.storage import Location
from longnote.tasks.adapt import sample
from longnote.tasks.adapt.charts import Split
from longnote.tasks.adapt.evaluation import OwnChart
from longnote.tasks.adapt.static import method
from longnote.tasks.adapt.static.vocabulary import learn_tokenizer
from longnote.tasks.adapt.tokens import count_tokens
from longnote.training.provenance import check_unseen, hashed, patients_seen
from tests.support.charts import chart_rows, moved, note_of

NAME = "zebulon"
NOTES = pd.DataFrame(chart_rows(120, own_words=3))
NOTES.loc[NOTES["patient_id"] < "004", "text"] += f" {NAME} {NAME}"
TESTED = {patient for patient in NOTES["patient_id"] if Holdout(0.1).is_test(patient)}
OTHERS = set(NOTES["patient_id"]) - TESTED
OPTIONS = {"static": True, "dimensions": 256}


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    out = tmp_path_factory.mktemp("adapt") / "run"
    return out, longnote.adapt(NOTES, out=out, **OPTIONS)


@pytest.fixture
def copy(adapted, tmp_path):
    return shutil.copytree(adapted[0], tmp_path / "run")


def test_it_helps_and_says_so(adapted, cli):
    out, summary = adapted
    before, after, tfidf = (summary["own_chart"][name]["first"] for name in ("before", "after", "tfidf"))
    assert after > before
    assert summary["patients_held_out"] == len(OTHERS) // 5
    again = cli("adapt", "--static", "--dimensions", 256, "--out", out)
    for text in (again.out, (out / "adapt/report.html").read_text()):
        assert all(f"{share:.1%}" in text for share in (before, after, tfidf))
    assert json.loads((out / "adapt/summary.json").read_text())["seconds"] == summary["seconds"]


def test_sentence_transformers_gives_the_same_vectors(adapted):
    model = adapted[0] / "adapt/model"
    texts = [note_of(500, 0), note_of(3, 9).upper() * 100, "? 肺"]
    theirs = SentenceTransformer(str(model), device="cpu").encode(texts)
    assert np.linalg.norm(theirs, axis=1) == pytest.approx([1, 1, 0], abs=1e-5)
    np.testing.assert_allclose(longnote.Encoder(model).encode(texts), theirs, atol=1e-5)


def test_a_word_of_four_patients_is_in_no_file(adapted):
    files = [file for file in (adapted[0] / "adapt").rglob("*") if file.is_file()]
    assert [file.name for file in files if NAME.encode() in file.read_bytes()] == []


def test_studies_refuse_all_but_the_test_patients(adapted):
    model = Checkpoint.resolve(str(adapted[0] / "adapt/model"))
    assert patients_seen(model) == hashed(OTHERS)
    assert check_unseen([model], TESTED, go_on=False) == {}
    with pytest.raises(longnote.InputError, match="trained on 1 of"):
        check_unseen([model], [*TESTED, min(OTHERS)], go_on=False)


def audited(notes, model, out):
    longnote.audit(notes, model=model, out=out)
    return pd.read_parquet(out / "audit/scores.parquet").set_index("note_id")["suspicion"].sort_index()


def test_the_audit_does_not_trust_a_model_that_learned_the_filing(adapted, tmp_path):
    notes = pd.DataFrame(moved(chart_rows(60, own_words=3), {"001-0": "020", "030-2": "045"}))
    longnote.adapt(notes, out=tmp_path, test_share=0, **OPTIONS)
    suspicion = audited(notes, tmp_path / "adapt/model", tmp_path / "own")
    assert set(suspicion.nlargest(2).index) == {"001-0", "030-2"}
    # A model that learned the right filing would otherwise give other scores.
    pd.testing.assert_series_equal(audited(notes, adapted[0] / "adapt/model", tmp_path / "other"), suspicion)
    again = longnote.Matcher.load(tmp_path / "own/audit/model").score(notes).set_index("note_id")
    np.testing.assert_allclose(again["suspicion"].sort_index(), suspicion, atol=1e-3)


def test_a_matcher_uses_the_vectors_for_new_patients_and_then_refuses_the_known(adapted, tmp_path):
    audited(pd.DataFrame(chart_rows(160, own_words=3)[-160:]), adapted[0] / "adapt/model", tmp_path)
    with pytest.raises(longnote.InputError, match="adapted to these charts"):
        longnote.Matcher.load(tmp_path / "audit/model").score(NOTES)


def test_erase_deletes_the_model_only_if_it_saw_the_patient(copy):
    longnote.erase(patient=min(TESTED), confirm=True, out=copy)
    assert (copy / "adapt/model/model.safetensors").exists()
    longnote.erase(patient=min(OTHERS), confirm=True, out=copy)
    assert not (copy / "adapt/model/model.safetensors").exists()
    assert not (copy / "adapt/model/tokenizer.json").exists()


def test_a_model_that_got_worse_is_measured_on_unseen_patients_and_not_published(copy, monkeypatch):
    trained_on = []

    def learn_nothing(counts, owners, dimensions, seed):
        trained_on.append(len(set(owners)))
        return np.ones((counts.shape[1], dimensions), np.float32)

    monkeypatch.setattr(method, "learn_table", learn_nothing)
    earlier = (copy / "adapt/model/model.safetensors").read_bytes()
    with pytest.raises(longnote.InputError, match=r"got worse, so it was not published.* 0\.0% after"):
        longnote.adapt(out=copy, seed=1, **OPTIONS)
    assert trained_on == [len(OTHERS) - len(OTHERS) // 5]
    assert (copy / "adapt/model/model.safetensors").read_bytes() == earlier


def test_patients_whom_the_starting_model_saw_are_held_out_last(adapted):
    corpus = Corpus(Location.parse(adapted[0] / "corpus"))
    unseen = set(sorted(OTHERS)[:8])
    seen = hashed(OTHERS - unseen)
    assert Split.of(corpus, Holdout(0.1), 5, seen).held_out.patients < unseen
    assert Split.of(corpus, Holdout(0.1), 12, seen).held_out.patients > unseen


def test_chance_does_not_cost_a_small_corpus_its_static_model(tmp_path):
    figures = longnote.adapt(pd.DataFrame(chart_rows(60)), static=True, out=tmp_path)["own_chart"]
    assert figures["after"]["first"] < figures["before"]["first"]


def test_a_large_corpus_of_lone_notes_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_NOTES", 100)
    lone = NOTES.groupby("patient_id", as_index=False)["text"].agg(". ".join)
    summary = longnote.adapt(lone, out=tmp_path, **OPTIONS)
    assert summary["patients_sampled"] == 50
    assert summary["notes_held_out"] == 2 * summary["patients_held_out"]


@pytest.mark.parametrize(
    ("rows", "options", "says"),
    [
        (20, {"static": True}, "needs 10 patients"),
        (200, {"static": True, "least_patients": 99}, "No word is in the notes of 99"),
        (200, {"static": True, "model": "m"}, "not both"),
        (200, {"dimensions": 64}, "need"),
    ],
)
def test_refusals(tmp_path, rows, options, says):
    with pytest.raises(longnote.InputError, match=says):
        longnote.adapt(NOTES[:rows], out=tmp_path, **options)


def test_ranks_are_those_of_a_plain_loop():
    owners = np.repeat(np.arange(12), [2, 3, 4] * 4)
    vectors = np.random.default_rng(0).normal(size=(len(owners), 5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = []
    for note, owner in enumerate(owners):
        is_other = np.arange(len(owners)) != note
        charts = [vectors[is_other & (owners == chart)].mean(axis=0) for chart in range(12)]
        cosines = np.array([chart @ vectors[note] / np.linalg.norm(chart) for chart in charts])
        expected.append((cosines >= cosines[owner]).sum())
    assert OwnChart([], owners).ranks(vectors).tolist() == expected
    assert set(OwnChart([], owners).ranks(0 * vectors)) == {12}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("HER2+, ER-; follow-up 1.5mg", ["her2+", "er-", "follow", "up", "1.5", "mg"]),
        ("Головная БОЛЬ", ["головная", "боль"]),
        ("Fie\u0300vre \ufb01ne", ["fièvre", "fine"]),
        ("बुखार है", ["बुखार", "है"]),
        ("صداع شديد", ["صداع", "شديد"]),
        ("CT肺炎", ["ct", "肺", "炎"]),
        ("폐렴 없음", ["폐렴", "없음"]),
    ],
)
def test_words_of_any_script_are_kept(text, tokens):
    assert learn_tokenizer([[text]] * 2, 2).encode(text).tokens == tokens


def test_a_rare_word_is_spelt_with_what_patients_share():
    charts = [["nephritis nephritis", "nephritis"], ["nephrosis"], ["otitis q"]]
    tokenizer = learn_tokenizer(charts, 2)
    assert tokenizer.encode("nephritis").tokens == ["nephr", "##iti", "##s"]
    for token in set(tokenizer.get_vocab()) - {"[UNK]"}:
        assert sum(token.removeprefix("##") in " ".join(chart) for chart in charts) >= 2
    assert count_tokens(tokenizer, ["q", "nephritis q nephritis"], unknown=0).sum(axis=1).tolist() == [0, 6]
