import random
import re
import textwrap

import pytest

from longnote.text.status import sentence_around, statuses
from longnote.text.status.phrases import Phrases


@pytest.mark.parametrize(
    ("before", "sentence", "after"),
    [
        ("", "gout", ""),
        ("Well. ", "Dr. Lee gave 1.5 mg b.i.d. for gout, e.g. at night.", " Home."),
        ("Plan:\n", "- treat gout", "\n- rest"),
        ("Well.\r\n\r\n", "She has had pain in the toe from\r\ngout since May.", "\r\n"),
        ("Age: 60\n", "Problem: gout", "\nDrugs: none"),
        ('He said "no." ', "(It is gout.)", " Home."),
    ],
)
def test_the_sentence_around_a_mention(before, sentence, after):
    text = before + sentence + after
    start = text.index("gout")
    assert text[slice(*sentence_around(text, start, start + 4))] == sentence


def spans_of(pattern, text):
    return [found.span() for found in re.finditer(pattern, text)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_width_of_the_lines_changes_no_status(newline):
    note = (
        "There is no focal consolidation, large pleural effusion or apical pneumothorax. Mild edema is "
        "unchanged. Her mother had early breast cancer. The left basal pneumonia has now completely resolved. "
        "She knows to return if she has any further chest pain or a high fever."
    )
    expected = ["negated"] * 3 + ["affirmed", "family", "negated", "hypothetical", "hypothetical"]
    for width in range(32, 120):
        text = newline.join(textwrap.wrap(note, width))
        spans = spans_of(r"consolidation|effusion|pneumo\w+|edema|cancer|pain|fever", text)
        assert statuses(text, spans, "en") == expected, width


def test_a_status_does_not_depend_on_the_other_mentions():
    rng = random.Random(0)
    parts = [
        "no",
        "gout",
        "or",
        "and",
        "if",
        "mother",
        "resolved",
        *"(),:.?-[]é高",
        "\n",
        "\r",
        "Family history:",
    ]
    for _ in range(150):
        text = rng.choice([" ", ""]).join(rng.choices(parts, k=30))
        spans = [sorted(rng.sample(range(len(text) + 1), 2)) for _ in range(8)]
        assert statuses(text, spans, "en") == [statuses(text, [span], "en")[0] for span in spans]
        for start, end in spans:
            first, last = sentence_around(text, start, end)
            assert 0 <= first <= start < end <= last <= len(text)


@pytest.mark.parametrize("unit", ["no gout ", "No gout. ", "no gout\n", "gout: no, "])
def test_only_the_text_near_the_mentions_is_cut_into_phrases(unit, monkeypatch):
    lengths = []
    cut = Phrases.cut
    monkeypatch.setattr(Phrases, "cut", lambda *given: lengths.append(given[3] - given[2]) or cut(*given))
    text = unit * 50_000
    assert set(statuses(text, spans_of("gout", text)[20_000:20_500], "en")) == {"negated"}
    assert sum(lengths) < 10 * 500 * len(unit)
