"""`embed --passages`, and where passages end."""

import random
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import longnote
from longnote.encoders.segments import Segmenter
from tests.support.files import write_csv
from tests.support.models import FAMILIES, recipe_for
from tests.support.without_ray import without_ray


def passages(model, text, window=16):
    segmenter = Segmenter(recipe_for(model, "native", window=window).in_passages())
    return [text[start:end] for start, end in segmenter.spans(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["It is.\r\nOk so. ", "A b c\nd ef. ", "Go on to it now."],  # a line break ends no sentence
        ["A b c d e f g h\n \n", "Go. To it now."],  # a blank line, though another sentence would fit
        ["A\n\nB c d ef. ", "Go on to it now."],  # but not for so short a passage
        ["ab cd ef gh ij kl mn ", "op qr"],
        ["a-b-c-d-e-f-g-", "h-i"],
    ],
)
def test_a_passage_ends_at_the_best_place_that_fits(tiny_model, expected):
    assert passages(tiny_model(), "".join(expected)) == expected


@pytest.mark.parametrize("family", [*FAMILIES[:3], "qwen3"])
def test_passages_cover_any_text_and_lose_no_token(tiny_model, family):
    rng = random.Random(0)
    pieces = [
        "a",
        "Bed",
        "to-do",
        "1.4",
        "İ",
        "肺炎",
        "😀",
        " ",
        " ",
        " ",
        ". ",
        "\n",
        "\r\n\r\n",
        "\xa0",
        "\x00",
    ]
    texts = ["x" + "".join(rng.choices(pieces, k=rng.randrange(150))) for _ in range(40)]
    segmenter = Segmenter(recipe_for(tiny_model(family), "native", window=16).in_passages())
    counts = segmenter(texts).counts
    assert not counts["tokens_truncated"].any()
    for text, count in zip(texts, counts["segments"], strict=True):
        spans = segmenter.spans(text)
        assert (len(spans), spans[0][0], spans[-1][1]) == (count, 0, len(text))
        assert all(start < end == later for (start, end), (later, _) in pairwise(spans))


def test_a_passage_has_the_vector_of_its_text_and_index_encodes_none_again(tiny_model, tmp_path):
    texts = {
        "1": "Cough. " * 9,
        "2": "No pain.",
        "3": "Fever at night.\n\nSlept well after that.",
        "4": "No pain.",
    }
    rows = [{"note_id": key, "patient_id": "p" + key, "text": text} for key, text in texts.items()]
    out = tmp_path / "out"
    options = {"model": tiny_model(), "encoder": "native", "prompt": "d: "}
    with without_ray():
        notes = write_csv(tmp_path / "notes.csv", rows)
        summary = longnote.embed(notes, out=out, passages=True, passage_tokens=24, **options)
        indexed = longnote.index(out=out)
    table = pd.read_parquet(out / "embed/passages")
    written = table.assign(text=[texts[row.note_id][row.start : row.end] for row in table.itertuples()])
    assert written.groupby("note_id")["text"].sum().to_dict() == texts
    assert (table["patient_id"] == "p" + table["note_id"]).all()
    ids, vectors = longnote.read_vectors(out, level="passages")
    assert ids == table["note_id"].tolist()
    np.testing.assert_allclose(vectors, longnote.Encoder(**options).encode(list(written["text"])), atol=1e-5)
    assert summary["passages"] == indexed["passages"] > len(texts)
    assert indexed["notes_encoded"] == 0


@pytest.fixture
def embedded_in_int8(tiny_model, tmp_path):
    notes = pd.DataFrame({"patient_id": ["1", "2"], "text": ["Ok. Vu par M. Roy ce soir.", "Va bien."]})
    options = {"encoder": "native", "language": "fr", "precision": "int8", "least_cosine": 0.5}
    with without_ray():
        yield longnote.embed(
            notes, out=tmp_path, model=tiny_model(), passages=True, passage_tokens=18, **options
        )


def test_index_takes_the_language_and_the_precision_of_the_passages(embedded_in_int8, tmp_path):
    for _ in range(2):
        indexed = longnote.index(out=tmp_path)
        assert (indexed["recipe"], indexed["notes_encoded"]) == (
            embedded_in_int8["passage_encoding"]["recipe"],
            0,
        )


def test_an_index_of_other_passages_is_not_moved_to_int8(embedded_in_int8, tmp_path):
    assert longnote.index(out=tmp_path, stride=8)["precision"] == "fp32"
    assert longnote.index(out=tmp_path)["notes_encoded"] == 0


def test_search_finds_a_phrase_that_two_passages_share(tiny_model, tmp_path):
    """Each letter is a token."""
    notes = [{"patient_id": str(n), "text": "z " * n + "a b c d e f g h i j" + " z" * 20} for n in range(18)]
    with without_ray():
        longnote.index(pd.DataFrame(notes), out=tmp_path, model=tiny_model(), window=16)
    hits = longnote.Index.open(tmp_path).search('"a b c d e f g h i j"', 20)
    assert (len(hits), hits["has_query_word"].all()) == (18, True)
