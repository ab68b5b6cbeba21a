import numpy as np
import pandas as pd
import pytest

from longnote.tasks.identify.results import Results
from longnote.tasks.identify.trial import System, Trial


def trial(classifier, seed, pooling="avg", encoder="tfidf", **options):
    return Trial(System(encoder, "none", pooling), "concat", classifier, seed, **options)


def pairs_with_auc(validation, test):
    """Ten patients a split; the given share of true pairs outscores every wrong pair, and the rest none."""
    tables = []
    for split, auc in {"validation": validation, "test": test}.items():
        scores = np.append(np.where(np.arange(10) < 10 * auc, 1, -1), np.zeros(10))
        patients = [f"{split}{i}" for i in range(10)] * 2
        ids = dict.fromkeys(["note_id", "true_patient_id", "patient_id"], patients)
        columns = {
            "split": split,
            "label": np.repeat([1, 0], 10),
            "score": scores,
            "predicted": (scores > 0) * 1,
        }
        tables.append(pd.DataFrame(ids | columns | {"ranked_first": None}))
    return pd.concat(tables)


def results_of(scored, select_on, test_to_train):
    """A trial that failed has None."""
    finished = {trial: pairs for trial, pairs in scored.items() if pairs is not None}
    return Results([[trial] for trial in scored], finished, select_on, test_to_train)


SCORED = {
    trial("lr", 0): pairs_with_auc(0.9, 0.6),
    trial("rf", 0): pairs_with_auc(0.5, 1.0),
    trial("lr", 1): pairs_with_auc(0.5, 0.7),
    trial("rf", 1): pairs_with_auc(0.6, 0.8),
}


@pytest.mark.parametrize(
    ("select_on", "classifier", "aucs"), [("validation", "lr, rf", [0.6, 0.8]), ("test", "rf", [1, 0.8])]
)
def test_the_best_classifier_is_chosen_where_the_settings_say(select_on, classifier, aucs):
    [best] = results_of(SCORED, select_on, 0.25).best.to_dict("records")
    assert (best["classifier"], best["selected_on"]) == (classifier, select_on)
    assert (best["auc"], best["auc_std"]) == pytest.approx((np.mean(aucs), np.std(aucs, ddof=1)))


def test_metrics_are_as_defined():
    first = results_of(SCORED, "validation", 0.25).metrics.iloc[0]
    names = ["accuracy", "precision", "recall", "f1", "auc", "validation_auc"]
    assert first[names].tolist() == pytest.approx([0.8, 1, 0.6, 0.75, 0.6, 0.9])


def test_a_failed_trial_keeps_its_row_and_is_never_averaged_away():
    other = {trial("lr", seed, "max"): pairs_with_auc(0.5, 0.5) for seed in (0, 1)}
    results = results_of(SCORED | {trial("rf", 1): None} | other, "validation", 0.25)
    assert results.metrics["status"].tolist() == ["done"] * 3 + ["failed"] + ["done"] * 2
    assert results.best["classifier"].tolist() == ["failed", "lr"]
    assert results.best["auc"].isna().tolist() == [True, False]
    assert results.comparisons.empty


def test_poolings_are_compared_within_an_encoder_and_encoders_against_the_first():
    aucs = {("tfidf", "avg"): 0.5, ("tfidf", "max"): 0.5, ("han", "avg"): 0.9}
    scored = {
        trial("lr", 0, pooling, name): pairs_with_auc(0.5, auc) for (name, pooling), auc in aucs.items()
    }
    table = results_of(scored, "validation", 0.25).comparisons
    assert not table.isna().any(axis=None)
    assert table[["between", "encoder_a", "pooling_a"]].to_numpy().tolist() == [
        ["poolings", "tfidf", "max"],
        ["encoders", "han", "avg"],
    ]
    assert table["difference"].tolist() == pytest.approx([0, 0.4])
    assert table["ci_low"][0] == table["ci_high"][0] == 0 < table["ci_low"][1] < 0.4 < table["ci_high"][1]


def test_the_control_is_compared_with_both_of_its_neighbours():
    names = ["tfidf", "bert_te_sliding", "bert_te_sentences", "bert_te"]
    table = results_of(
        {trial("lr", 0, encoder=name): pairs_with_auc(0.5, 0.5) for name in names}, "test", 1
    ).comparisons
    assert table.query("encoder_b != 'tfidf'")[["encoder_b", "encoder_a"]].to_numpy().tolist() == [
        names[1:3],
        names[2:],
    ]


def test_a_search_is_won_on_validation_among_the_candidates_that_finished():
    cell = [trial("lr", 0, parameters={"C": c}, is_search=True) for c in (1, 2, 3)]
    scored = {cell[0]: pairs_with_auc(0.6, 1), cell[2]: pairs_with_auc(0.7, 0)}
    assert Results([cell], scored, "validation", 1).finals == [trial("lr", 0, parameters={"C": 3})]
    assert Results([cell], {}, "validation", 1).metrics["status"].tolist() == ["failed"]
