import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from longnote import InputError
from longnote.io.storage import Location
from longnote.matcher.evidence.comparer import Comparer
from longnote.matcher.evidence.extraction import OWN, RANDOM, SIMILAR
from longnote.matcher.evidence.features import FEATURE_FUNCTIONS, FEATURES
from longnote.matcher.evidence.swaps import swap_charts
from longnote.matcher.inputs.notes import Charts, Notes
from longnote.matcher.inputs.terms import count_terms
from longnote.matcher.inputs.traits import stated_age, stated_sex
from longnote.matcher.model import MatcherModel
from longnote.matcher.saving import load_matcher, save_matcher
from longnote.matcher.scoring.note_scores import score_pairs
from longnote.matcher.scoring.scorer import _fit_filing
from longnote.matcher.vectors.lexical import DocumentFrequency, WeightedTerms
from longnote.matcher.vectors.semantic import learn_metric
from longnote.schema import normalised
from longnote.text.tokenisers import TOKENISER, WITH_DECIMALS, tokeniser_named
from tests.release.releases import FIXTURES
from tests.support.charts import SMALL, chart_rows, filing_of, judged, moved, note_of

MOVES = {"003-0": "020", "017-2": "029", "040-1": "005"}  # 017 and 029 have the same disease
ROWS = moved(chart_rows(60), MOVES)
AN_ALERT = 3.9  # the log likelihood ratio at the default threshold


@pytest.fixture(scope="module")
def fitted():
    return judged(ROWS)


def row(note_id, patient_id, text):
    return {"note_id": note_id, "patient_id": patient_id, "text": text}


def test_the_moved_notes_come_first_each_with_its_true_patient(fitted):
    note_table, _, scored = fitted
    worst = scored[np.argsort(-scored.log_ratio)[:3]]
    found = dict(
        zip(note_table.notes_at(worst.notes), note_table.patients_at(worst.charts[:, 1]), strict=True)
    )
    assert found == {note: note[:3] for note in MOVES}


@pytest.mark.parametrize("patients", [30, 60, 100, 400])
def test_the_basis_has_seen_the_same_share_of_the_scorers_notes_as_of_all_notes(patients, monkeypatch):
    monkeypatch.setattr("longnote.matcher.inputs.filing._TRAINING_NOTES", 160)
    monkeypatch.setattr("longnote.matcher.inputs.note_table.BLOCK_NOTES", 160)
    note_table, filing = filing_of(rows := chart_rows(patients))
    _, _, found = MatcherModel.fit(filing, SMALL)
    for first, second in [(filing.sample(), found.notes), (note_table.sample(), note_table.sample(True))]:
        assert len(first) == len(second) == min(160, len(rows))
        assert np.isin(second, first).mean() == pytest.approx(len(first) / len(rows), abs=0.01)


def test_a_suspect_note_excuses_its_chart_unless_they_moved_together(fitted):
    # Two charts of two notes, one of three, and a lone note. The second chart's notes point to the same patient.
    owner, pointed = np.array([0, 0, 1, 1, 2, 2, 2, 3]), [7, 8, 9, 9, 7, 8, 9, 7]
    ratios = np.array([9.0, 5, 9, 5, 9, 5, np.nan, 5])
    scored = replace(fitted[2][np.arange(8)], log_ratio=ratios, charts=np.column_stack([owner, pointed]))
    by_five, by_nine = (math.log(1 + math.exp(ratio - 4)) for ratio in (5, 9))
    expected = [9 - by_five, 5 - by_nine, 9, 5, 9 - by_five / 2, 5 - by_nine / 2, np.nan, 5]
    assert scored.explained_away(owner, -4).log_ratio == pytest.approx(expected, nan_ok=True)


def test_row_order_and_note_ids_are_no_evidence(fitted):
    order = np.random.default_rng(0).permutation(len(ROWS))
    _, _, scored = judged([ROWS[i] | {"note_id": str(place)} for place, i in enumerate(order)], fitted[1])
    assert np.median(abs(scored.log_ratio - fitted[2].log_ratio[order])) < 1e-3


@pytest.mark.parametrize(
    "copy_of",
    [
        str,
        str.upper,
        lambda text: text + " addendum: seen again today",
        lambda text: text[: len(text) // 2 // 6 * 6],
    ],
    ids=["same", "capitals", "addendum", "draft"],
)
def test_a_copy_vouches_for_no_note(fitted, copy_of):
    rows = [*ROWS, row("copy", "020", copy_of(ROWS[12]["text"]))]
    scored = judged(rows, fitted[1])[2]
    assert scored.nearest[12, 0] != len(ROWS)
    assert expit(scored.log_ratio[12] + math.log(0.005)) > 0.5


def test_many_copies_do_not_crowd_out_the_support_notes(fitted):
    copies = [row(f"copy {i}", "000", f"{ROWS[0]['text']} {i}") for i in range(20)]
    assert judged([*ROWS, *copies], fitted[1])[2].nearest[0, 0] in (1, 2, 3)


def test_of_a_note_in_two_charts_only_the_wrong_copy_is_suspect(fitted):
    note_table, _, scored = judged([*ROWS, row("copy", "033", ROWS[0]["text"])], fitted[1])
    assert scored.log_ratio[0] < 0 < scored.log_ratio[-1]
    assert list(note_table.patients_at(scored.copies[[0, -1], 0])) == ["033", "000"]


def test_a_note_alone_or_among_its_copies_is_not_checkable(fitted):
    extra = [
        row("a", "alone", note_of(70, 0)),
        row("b", "twice", note_of(71, 0)),
        row("c", "twice", note_of(71, 0)),
    ]
    log_ratio = judged([*ROWS, *extra], fitted[1])[2].log_ratio
    assert np.flatnonzero(np.isnan(log_ratio)).tolist() == [240, 241, 242]


def test_what_is_only_memorised_vouches_for_nothing():
    """Charts of noise, in more dimensions than a chart has notes: a metric that had seen them would fit them."""
    rng = np.random.default_rng(0)
    rows = [row(str(i), str(i // 4), note_of(stranger, 0)) for i, stranger in enumerate(rng.permutation(160))]
    filing = filing_of(rows, rng.normal(size=(160, 100)).astype(np.float32))[1]
    matcher, _, found = MatcherModel.fit(filing, SMALL)
    meaning = found.features[:, [OWN, RANDOM.start], FEATURES.index("meaning")]
    assert roc_auc_score(np.tile([1, 0], 160), meaning.ravel()) < 0.6
    # The control: the same notes under the metrics of the wrong folds.
    leaky = replace(matcher, metrics=np.roll(matcher.metrics, 1, axis=0)).extractor(filing, SMALL)
    found = leaky.extract(found.notes, found.charts[:, RANDOM.start : SIMILAR.stop])
    meaning = found.features[:, [OWN, RANDOM.start], FEATURES.index("meaning")]
    assert roc_auc_score(np.tile([1, 0], 160), meaning.ravel()) > 0.75


@pytest.mark.parametrize("note", [0, 101])
def test_a_simulated_swap_scores_as_the_real_one_would(fitted, note):
    matcher, filing = fitted[1], filing_of(ROWS)[1]
    other = 50
    found = matcher.extractor(filing, SMALL).extract(np.array([note]), np.full((1, 8), other))
    scorer = matcher.scorers[found.folds[0]]
    scorer = replace(scorer, shares=scorer.shares * [1, 1, 0, 0])  # a swap is simulated alone
    owner, keys = filing.owner.copy(), filing.keys.copy()
    owner[note], keys[other] = other, keys[filing.owner[note]]  # so that the same fold judges
    really = matcher.extractor(replace(filing, owner=owner, keys=keys), SMALL).extract(np.array([note]))
    assert scorer.as_filed(really)[0] == pytest.approx(scorer.if_swapped(found, RANDOM)[0], abs=0.01)


@pytest.mark.parametrize("together", [2, 3])
def test_notes_that_moved_together_are_found_with_their_true_patient(together):
    moves = {f"003-{number}": "020" for number in range(together)}
    note_table, _, scored = judged(moved(chart_rows(100, notes=5), moves))
    worst = scored[np.argsort(-scored.log_ratio)[:together]]
    assert set(note_table.notes_at(worst.notes)) == set(moves)
    assert set(note_table.patients_at(worst.charts[:, 1])) == {"003"}
    assert worst.log_ratio.min() > AN_ALERT


def test_a_later_note_that_copies_part_of_a_misfiled_one_does_not_hide_it(fitted):
    later = row("later", "020", note_of(20, 9) + " " + ROWS[12]["text"][:90])
    log_ratio = judged([*ROWS, later], fitted[1])[2].log_ratio
    assert log_ratio[-1] < AN_ALERT < log_ratio[12]


def test_a_chart_that_holds_only_an_earlier_draft_of_a_note_is_suggested():
    """Half of the charts are one note and its copy, as where each visit is copied forward."""
    rows = chart_rows(60)
    for patient in range(100, 160):
        text = note_of(patient, 0)
        rows += [row(f"{patient}-{i}", str(patient), text + end) for i, end in enumerate(["", " again"])]
        rows += [row(f"{patient}-2", str(patient), note_of(patient + 100, 0))] * (patient > 100)
    note_table, _, scored = judged(moved(rows, {"100-1": "020"}))
    assert note_table.patients_at(scored.charts[[241], 1])[0] == "100"
    assert np.nanargmax(scored.log_ratio) == 241


def peer_rows():
    """Each of six authors pastes the same one of their five templates into every fifth note."""
    rows = chart_rows(72, own_words=4)
    for number, each in enumerate(rows):
        each["peers"] = int(each["patient_id"]) % 6
        each["text"] += " " + note_of(1000 + each["peers"] * 5 + number % 5, 0, own_words=10)
    return rows


def test_among_peers_a_template_is_no_evidence():
    rows = moved(peer_rows(), {"003-0": "009", "040-1": "028"})
    note_table, _, scored = judged(rows)
    worst = scored[np.argsort(-scored.log_ratio)[:2]]
    assert set(note_table.notes_at(worst.notes)) == {"003-0", "040-1"}
    assert set(note_table.patients_at(worst.charts[:, 1])) == {"003", "040"}
    own = FEATURES.index("phrases")
    without_peers = judged([each | {"peers": -1} for each in rows])[2]
    assert scored.features[worst.notes, 0, own].max() < without_peers.features[worst.notes, 0, own].max() / 2


def test_a_notes_filing_does_not_enter_the_weights_of_its_terms():
    matcher = judged(peer_rows())[1]
    filings = [filing_of(rows)[1] for rows in (peer_rows(), moved(peer_rows(), {"003-0": "009"}))]
    before, after = (matcher.with_frequencies_of(each.notes).prepared(each.notes) for each in filings)
    assert (before.terms["words"].rows != after.terms["words"].rows).nnz == 0


def test_swaps_among_peers_go_to_the_nearest_in_time():
    rows = [
        each | {"peers": number % 2, "day": number} for number, each in enumerate(chart_rows(200, notes=1))
    ]
    filing, notes = filing_of(rows)[1], np.arange(50, 150)
    swaps = swap_charts(MatcherModel.indifferent(filing, SMALL).extractor(filing, SMALL).index, notes, notes)
    gaps = swaps[:, 4:] - notes[:, None]
    assert set(abs(gaps).ravel()) == set(range(2, 17, 2))


def test_the_calibration_recovers_a_known_ratio_despite_misfiles_among_the_right():
    """Between N(3, 1) and N(0, 1) the log likelihood ratio is 3x - 4.5."""
    rng = np.random.default_rng(0)
    filed, swapped = np.append(rng.normal(0, 1, 19_000), rng.normal(3, 1, 1000)), rng.normal(3, 1, 20_000)
    weights = _fit_filing(*(np.column_stack([x, np.ones(len(x))]) for x in (filed, swapped)))
    assert weights == pytest.approx([3, -4.5], abs=0.25)


def test_the_metric_finds_the_directions_of_discriminant_analysis():
    rng, owner = np.random.default_rng(0), np.arange(50).repeat(4)
    vectors = (rng.normal(size=(50, 5))[owner] * [3, 2, 1, 0, 0] + rng.normal(size=(200, 5))) @ rng.normal(
        size=(5, 5)
    )
    vectors -= vectors.mean(axis=0)
    ours, theirs = (
        learn_metric(vectors, owner, 0, 0),
        LinearDiscriminantAnalysis().fit(vectors, owner).scalings_,
    )
    assert abs(np.sum(normalised(ours.T[:3]) * normalised(theirs.T[:3]), axis=1)) == pytest.approx(
        1, abs=1e-3
    )


def test_a_sign_tells_words_apart_unless_the_matcher_was_fitted_without_signs():
    def shared_words(tokeniser):
        counts = Notes.read(["HER2+", "HER2-"], tokeniser=tokeniser).terms["words"]
        return (counts[[0]] * counts[[1]]).sum()

    assert shared_words(TOKENISER) == 0
    assert shared_words(WITH_DECIMALS) == 1


@pytest.mark.parametrize("tokeniser", [TOKENISER, WITH_DECIMALS])
def test_a_saved_matcher_keeps_its_tokeniser(fitted, tmp_path, tokeniser):
    save_matcher(replace(fitted[1], tokeniser=tokeniser), {}, Location.parse(tmp_path))
    assert load_matcher(Location.parse(tmp_path))[0].tokeniser == tokeniser


def test_a_released_matcher_reads_words_as_its_release_did():
    model, _ = load_matcher(Location.parse(FIXTURES / "545b3a3/run/audit/model"))
    found = tokeniser_named(model.tokeniser)("HER2+ IL-6 1.4 500mg Barré")
    assert found == ["her2", "il", "6", "1.4", "500mg", "barré"]


def test_lexical_cosines_are_those_of_the_definition():
    texts = ["rare rare both all", "rare both all lone", "both all", "all", "all other"]
    counts = count_terms(texts, "words")
    terms = WeightedTerms.of(counts, 2, DocumentFrequency.of(counts), np.full(5, -1))
    vocabulary = sorted(set(" ".join(texts).split()))
    times = np.array([[text.split().count(word) for word in vocabulary] for text in texts])
    weights = np.log(6 / (np.maximum((times > 0).sum(axis=0), 2) + 0.5)) ** 2
    expected = normalised((times > 0) * (1 + np.log(np.maximum(times, 1))) * weights)
    found = terms.cosines(np.zeros(4, int), terms, np.arange(1, 5))
    assert found == pytest.approx(expected[1:] @ expected[0], abs=1e-5)


@pytest.mark.parametrize(
    ("text", "sign", "age"),
    [
        ("A 23-year-old male. He fell, and his mother found her son.", 1, 23),
        ("65 yo F with HER2 and Her-2 tests, HE stain", -1, 65),
        ("Sex:   M\n71 y/o, pain for 3 years", 1, 71),
        ("A 6-month-old girl", -1, 0.5),
        ("Il s'agit d'une patiente âgée de 37 ans", -1, 37),
        ("Le patient, un homme de 80 ans", 1, 80),
        ("Her brother, a 50-year-old man, came. She is 45 years old, and she is well.", -1, 45),
        ("Seen with his 9-year-old daughter. Age: 41 Sex: M", 1, 41),
        ("Больна три дня, принимала аспирин", -1, math.nan),
        ("Обратился к врачу, болен неделю", 1, math.nan),
        ("The patient has had a His bundle pacemaker for 2 years; 5 yoga classes", 0, math.nan),
    ],
)
def test_sex_and_age_are_read(text, sign, age):
    assert np.sign(stated_sex(text)) == sign
    assert stated_age(text) == pytest.approx(age, nan_ok=True)


def test_only_a_conflict_of_sex_or_age_counts(fitted):
    texts = ["a 40-year-old woman, she", "a 41-year-old lady", "a 70-year-old man, he", "no traits here"]
    filing = filing_of([row(text, text, text) for text in texts])[1]
    comparer = Comparer(fitted[1].prepared(filing.notes), Charts.of_owners(filing.owner))
    compared = comparer(
        comparer.prepared[np.array([0])], np.array([0]), np.array([[1, 2, 3]]), np.zeros(3, int)
    )
    traits = compared.features[0][:, [FEATURES.index("sex"), FEATURES.index("age")]]
    assert traits == pytest.approx(np.array([[0, 0], [-1, -1], [0, 0]]))


def test_ages_are_compared_at_the_same_time(fitted):
    rows = [
        row(age, age, f"a {age}-year-old {note_of(int(age), 0)}") | {"day": year * 365.25}
        for age, year in [("40", 0), ("50", 10), ("41", 10)]
    ]
    filing = filing_of(rows)[1]
    comparer = Comparer(fitted[1].prepared(filing.notes), Charts.of_owners(filing.owner))
    compared = comparer(comparer.prepared[np.array([0])], np.array([0]), np.array([[1, 2]]), np.zeros(2, int))
    assert compared.features[0, :, FEATURES.index("age")].tolist() == [0, -1]


def test_evidence_that_the_training_notes_never_showed_has_no_weight(fitted):
    unseen = [FEATURES.index(name) for name in ("sex", "age", "peers")]
    assert not any(
        scorer.ranking[unseen].any() or scorer.filing[:, unseen].any() for scorer in fitted[1].scorers
    )


def test_a_large_chart_is_sampled_evenly():
    notes, group = Charts.of_owners(np.repeat([0, 1], [100, 2])).notes_of(np.array([1, 0]), 4)
    assert (notes.tolist(), group.tolist()) == ([100, 101, 0, 25, 50, 75], [0, 0, 1, 1, 1, 1])


def test_notes_without_letters_or_anything_in_common_are_judged():
    rng = np.random.default_rng(0)
    rows = [row(str(i), str(i // 2), "".join(rng.choice([*"?!-+=7 "], 1 + i // 2))) for i in range(80)]
    log_ratio = judged(rows, vectors=np.ones((80, 4), np.float32))[2].log_ratio
    assert np.all(abs(log_ratio[~np.isnan(log_ratio)]) < 5)


def test_too_few_charts_to_learn_from_are_refused():
    with pytest.raises(InputError, match="needs 10 such patients, and found 9"):
        judged(chart_rows(9) + chart_rows(40, notes=1)[9:])


def test_a_saved_matcher_gives_the_same_verdicts_and_a_bad_one_is_refused(fitted, tmp_path):
    folder = Location.parse(tmp_path)
    with pytest.raises(InputError, match="no matcher"):
        load_matcher(folder)
    save_matcher(fitted[1], {"model": "m"}, folder)
    matcher, encoding = load_matcher(folder)
    assert encoding == {"model": "m"}
    assert judged(ROWS, matcher)[2].log_ratio == pytest.approx(fitted[2].log_ratio, abs=1e-3)
    (tmp_path / "matcher.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        load_matcher(folder)
    (tmp_path / "matcher.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        load_matcher(folder)


def test_saved_weights_follow_their_features_by_name(fitted, tmp_path, monkeypatch):
    """The table of features gains one at its start, and the others change places."""
    folder = Location.parse(tmp_path)
    save_matcher(fitted[1], {}, folder)
    table = {"new": lambda support: support.max(support.other), **dict(reversed(FEATURE_FUNCTIONS.items()))}
    monkeypatch.setattr("longnote.matcher.evidence.features.FEATURE_FUNCTIONS", table)
    for module in ("saving", "scoring.note_scores"):
        monkeypatch.setattr(f"longnote.matcher.{module}.FEATURES", tuple(table))
    assert judged(ROWS, load_matcher(folder)[0])[2].log_ratio == pytest.approx(fitted[2].log_ratio, abs=1e-3)
    monkeypatch.setattr("longnote.matcher.saving.FEATURES", FEATURES[1:])
    with pytest.raises(InputError, match="Upgrade longnote"):
        load_matcher(folder)


def test_a_pair_scores_as_in_an_audit_but_for_a_copy(fitted):
    rows = [*ROWS, row("copy", "alone", ROWS[0]["text"] + " again")]
    _, matcher, scored = judged(rows, fitted[1])
    filing, notes = filing_of(rows)[1], np.arange(20, 60)
    comparer = matcher.with_frequencies_of(filing.notes).extractor(filing, SMALL).comparer
    folds = filing.folds[filing.owner]
    found = score_pairs(comparer, matcher.scorers, notes, folds[notes], scored.charts[notes, 1])
    assert found == pytest.approx(scored.scores[notes, 1], abs=1e-4)
    eager = [replace(scorer, ranking=scorer.ranking + 1) for scorer in matcher.scorers]
    assert score_pairs(comparer, eager, np.array([0]), folds[:1], filing.owner[-1:]) == [0]
