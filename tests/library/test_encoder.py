"""`Encoder`, `EncodeBatch` and `read_vectors`, against a plain transformers loop and against `embed`."""

import pickle
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import longnote
from longnote import progress
from longnote.encoders import local
from longnote.tasks.embed.settings import EmbedSettings
from tests.support.files import letter_notes
from tests.support.reference import Reference, pool

NOTES = pd.DataFrame(letter_notes(11, 3))
TEXTS = NOTES["text"].tolist()


@pytest.fixture(scope="module")
def encoder(tiny_model):
    return longnote.Encoder(tiny_model(), window=16)


@pytest.mark.parametrize(
    ("name", "pooling"), [("bert_te_sliding", "avg"), ("bert_cls_sliding", "mean_max"), ("bert_te", "max")]
)
def test_vectors_equal_a_plain_loop_in_whatever_chunks(tiny_model, monkeypatch, name, pooling):
    monkeypatch.setitem(local._CHARACTERS_AT_ONCE, "cpu", 60)
    reference = Reference(tiny_model())
    expected = np.stack([reference.note(text, name, pooling, window=16) for text in TEXTS])
    encoder = longnote.Encoder(tiny_model(), encoder=name, pooling=pooling, window=16)
    found = encoder.encode(TEXTS)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-4)

    ids, vectors = encoder.encode_patients([" ", None, *TEXTS], [9, 2, *NOTES["patient_id"].map(int)])
    assert ids == [0, 1, 2]
    np.testing.assert_allclose(vectors, [pool(expected[i::3], pooling) for i in range(3)], atol=1e-4)


def test_its_defaults_are_those_of_embed():
    defaults = {field.name: field.default for field in fields(longnote.Encoder)}
    assert defaults.pop("pooling") is None  # in both, it depends on the encoder
    assert defaults.pop("encoder") is None  # and that on the model
    assert defaults.items() <= dict(EmbedSettings()).items()


@pytest.mark.parametrize("kind", [tuple, iter, np.array, pd.Series, pd.DataFrame, pa.array])
def test_texts_may_come_in_any_usual_container(encoder, kind):
    np.testing.assert_allclose(encoder.encode(kind(TEXTS)), encoder.encode(TEXTS), atol=1e-6)


def test_no_texts_give_no_rows(encoder):
    assert encoder.encode([]).shape == (0, 64)
    ids, vectors = encoder.encode_patients([], [])
    assert (ids, vectors.shape) == ([], (0, 128))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["zqx pain"], "as a list"),
        ([NOTES], "one column"),
        ([["zqx", None]], "position 1"),
        ([["zqx"], [1, 2]], "1 texts and 2 patient ids"),
        ([["zqx"], [None]], "id is missing"),
    ],
)
def test_a_wrong_input_is_named_and_not_quoted(encoder, arguments, cause):
    with pytest.raises(longnote.InputError, match=cause) as refusal:
        (encoder.encode_patients if len(arguments) == 2 else encoder.encode)(*arguments)
    assert "zqx" not in str(refusal.value)


def test_scikit_learn_can_search_its_settings_and_pickle_the_result(tiny_model):
    table = pd.DataFrame({"text": [f"{'ab'[i % 2] * 3} {i}" for i in range(12)]})
    features = ColumnTransformer([("notes", longnote.Encoder(tiny_model()), "text")])
    search = GridSearchCV(
        make_pipeline(features, LogisticRegression()), {"columntransformer__notes__pooling": ["avg"]}, cv=2
    ).fit(table, np.arange(12) % 2)
    assert (search.best_score_, search.best_estimator_[-1].coef_.shape) == (1, (1, 16))
    again = pickle.loads(pickle.dumps(search))
    np.testing.assert_allclose(again.predict_proba(table), search.predict_proba(table), atol=1e-6)


def test_a_changed_setting_takes_effect(tiny_model):
    encoder = longnote.Encoder(tiny_model(), pooling="avg").set_output(transform="pandas")
    assert encoder.transform(TEXTS).shape == (11, 16)
    assert encoder.set_params(pooling="mean_max").transform(TEXTS).columns[-1] == "max_of_token_max_15"


def test_int8_gives_the_same_vectors_whatever_it_was_fitted_on(tiny_model, encoder):
    fitted = longnote.Encoder(tiny_model(), window=16, precision="int8", least_cosine=0.9).fit(TEXTS)
    found = fitted.encode(TEXTS)
    assert 1e-3 < np.abs(found - encoder.encode(TEXTS)).max() < 0.3
    again = pickle.loads(pickle.dumps(fitted)).fit(TEXTS[:1])
    np.testing.assert_allclose(again.encode(TEXTS[:1]), found[:1], atol=1e-5)


def test_a_notebook_gets_a_progress_bar_and_a_log_file_gets_lines(monkeypatch, capsys, caplog):
    caplog.set_level("INFO", "longnote")
    for is_notebook in (False, True):
        if is_notebook:
            monkeypatch.setitem(sys.modules, "ipykernel", sys)
        with progress.progress("Encoding", 2) as advance:
            advance(2, "2 notes")
        assert ("Encoding: 100%|" in capsys.readouterr().err) == is_notebook
    assert caplog.messages == ["Encoding: 100%, 2 notes, 0:00:00 left"]


@pytest.mark.parametrize("kind", [lambda t: t, pa.table, lambda t: {n: t[n].to_numpy() for n in t}])
def test_a_batch_keeps_its_format_and_columns(tiny_model, encoder, kind):
    batch = kind(NOTES.rename(columns={"text": "body"}))
    found = longnote.EncodeBatch(tiny_model(), window=16, text_column="body")(batch)
    assert type(found) is type(batch)
    columns = found.to_pydict() if isinstance(found, pa.Table) else found
    assert list(columns) == ["note_id", "patient_id", "body", "vector"]
    np.testing.assert_allclose(np.stack(list(columns["vector"])), encoder.encode(TEXTS), atol=1e-6)


@pytest.mark.slow
def test_a_ray_dataset_gives_the_same_vectors_through_embed_and_through_map_batches(
    shared_ray, tiny_model, encoder, tmp_path
):
    import ray.data

    dataset, options = ray.data.from_pandas(NOTES), {"model": tiny_model(), "window": 16}
    summary = longnote.embed(dataset, out=tmp_path, workers=1, **options)
    assert summary["settings"]["notes"] == "the Ray Dataset"
    ids, vectors = longnote.read_vectors(tmp_path, level="notes")
    np.testing.assert_allclose(vectors[np.argsort(ids)], encoder.encode(TEXTS), atol=1e-5)
    ids, vectors = longnote.read_vectors(tmp_path)
    expected_ids, expected = encoder.encode_patients(TEXTS, NOTES["patient_id"])
    assert ids == expected_ids
    np.testing.assert_allclose(vectors, expected, atol=1e-5)

    mapped = dataset.map_batches(
        longnote.EncodeBatch, fn_constructor_kwargs=options, compute=ray.data.ActorPoolStrategy(size=1)
    )
    rows = sorted(mapped.take_all(), key=lambda row: row["note_id"])
    np.testing.assert_allclose([row["vector"] for row in rows], encoder.encode(TEXTS), atol=1e-5)


def test_half_a_character_is_replaced_and_an_invisible_note_is_left_out(encoder):
    expected = encoder.encode([TEXTS[0] + "\ufffd"])
    np.testing.assert_allclose(encoder.encode([TEXTS[0] + "\ud83d"]), expected, atol=1e-6)

    ids, vectors = encoder.encode_patients(["\u200b\ufeff", TEXTS[0], "\u2060\0 "], ["a", "b", "b"])
    assert ids == ["b"]
    np.testing.assert_allclose(vectors, encoder.encode_patients([TEXTS[0]], ["b"])[1], atol=1e-6)
