import pytest

from longnote.errors import InputError
from longnote.text.status import load_cues, statuses


@pytest.fixture
def status_with(tmp_path):
    def status(cues, text, mention, language="en"):
        path = tmp_path / "cues.txt"
        path.write_text(cues, encoding="utf-8-sig")
        start = text.index(mention)
        return statuses(text, [(start, start + len(mention))], language, path)[0]

    return status


def test_a_file_adds_to_the_language_and_leaves_it_as_it_was(status_with):
    cues = "# ours\n[Negated before]\nnad for, (wholly) bereft|shorn of  # rare\n[family heading]\npedigr*"
    assert status_with(cues, "NAD for gout or asthma.", "asthma") == "negated"
    assert status_with(cues, "Shorn of gout.", "gout") == "negated"
    assert status_with(cues, "Pedigree:\ngout", "gout") == "family"
    assert status_with(cues, "No gout.", "gout") == "negated"
    assert statuses("NAD for gout.", [(8, 12)], "en") == ["affirmed"]


def test_a_file_changes_a_cue_in_one_place_or_switches_it_off(status_with):
    assert status_with("[uncertain after]\nunlikely", "Gout is unlikely.", "Gout") == "uncertain"
    assert status_with("[negated after]\ndenies", "Denies gout.", "gout") == "negated"
    assert status_with("[false]\ndenies", "Denies gout.", "gout") == "affirmed"


def test_a_file_brings_a_new_language(status_with):
    german = "[negated before]\nkein*\n[end]\naber"
    assert status_with(german, "Kein Fieber, aber Husten.", "Fieber", "de") == "negated"
    assert status_with(german, "Kein Fieber, aber Husten.", "Husten", "de") == "affirmed"
    assert status_with("[negated before]\n否认", "患者否认高血压。", "高血压", "zh") == "negated"


def test_a_language_without_cues_is_refused(status_with):
    with pytest.raises(InputError, match="en, es, fr, and not in 'de'"):
        load_cues("de")
    with pytest.raises(InputError, match="none that negate"):
        status_with("[end]\naber", "Husten", "Husten", "de")


@pytest.mark.parametrize(
    ("cues", "message"),
    [
        ("Smith has gout", "Line 1 .* has no kind"),
        ("\n[Smith before]\nno", "Line 2 .* names no kind"),
        ("[negated before]\nSmith||x", "Line 2 .* misplaced"),
        ("[negated before]\n(Smith has) no", "Line 2 .* misplaced"),
        ("[negated before]\n*Smith", "Line 2 .* misplaced"),
        ("[negated before]\n(Smith)", "Line 2 .* could be empty"),
        ("[negated before]\n" + "Smith|b " * 20, "Line 2 .* forms"),
    ],
)
def test_a_bad_line_is_named_and_not_quoted(status_with, cues, message):
    with pytest.raises(InputError, match=message) as refusal:
        status_with(cues, "gout", "gout")
    assert "smith" not in str(refusal.value).lower()


def test_an_unreadable_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_cues("en", tmp_path / "cues.txt")
    (tmp_path / "cues.txt").write_bytes("[negated before]\nnég".encode("latin-1"))
    with pytest.raises(InputError, match="not UTF-8"):
        load_cues("en", tmp_path / "cues.txt")
