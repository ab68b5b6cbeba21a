"""What Alsaidi et al. published, and where a study departs from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from longnote.encoders.catalog import BERT, CAMEMBERT, ENCODERS, LONGFORMER
from longnote.encoders.recipe import Recipe
from longnote.tasks.identify.cleaning import CLEANING_RULE
from longnote.tasks.identify.settings import HIERARCHIES, HierarchySettings, StudySettings

_TABLE_1 = ["notes", "set", "tokens", "tokens_std", "sentences", "sentences_std", "vocabulary"]
_NETWORK = ("chart_notes", "han_sentences", "han_width", "htn_sentences", "htn_tokens", "htn_layers")
_RESULTS = ["encoder", "pooling", "classifier", "accuracy", "precision", "recall", "f1", "auc"]


@dataclass(frozen=True)
class Published:
    """The paper's figures for one corpus."""

    corpus: str
    notes: int
    patients: int
    lengths: pd.DataFrame
    results: pd.DataFrame  # means over three runs


PUBLISHED = {
    "mimic": Published(
        "MIMIC-III physician notes",
        33_007,
        6_174,
        pd.DataFrame(
            [
                ("Source notes", "Train", 8006.11, 7416.22, 149.30, 140.23, 15_510),
                ("Source notes", "Test", 8080.67, 7503.55, 149.98, 150.89, 14_050),
                ("Target note", "Train", 1768.63, 687.90, 33.88, 26.31, 13_106),
                ("Target note", "Test", 1782.04, 706.93, 33.98, 27.13, 11_609),
            ],
            columns=_TABLE_1,
        ),
        pd.DataFrame(
            [
                ("han", "att", "rf", 0.64, 0.62, 0.69, 0.66, 0.70),
                ("han", "avg", "svm", 0.76, 0.82, 0.67, 0.73, 0.79),
                ("han", "max", "xgboost", 0.75, 0.76, 0.74, 0.75, 0.82),
                ("han", "mean_max", "xgboost", 0.76, 0.76, 0.75, 0.75, 0.83),
                ("htn", "avg", "xgboost", 0.74, 0.72, 0.80, 0.75, 0.82),
                ("htn", "max", "xgboost", 0.71, 0.68, 0.79, 0.73, 0.79),
                ("htn", "mean_max", "xgboost", 0.76, 0.74, 0.82, 0.77, 0.84),
                ("bert_te", "avg", "xgboost", 0.85, 0.84, 0.86, 0.85, 0.93),
                ("bert_te", "max", "xgboost", 0.85, 0.86, 0.83, 0.85, 0.92),
                ("bert_te", "mean_max", "xgboost", 0.87, 0.88, 0.85, 0.87, 0.94),
                ("bert_cls", "avg", "xgboost", 0.82, 0.81, 0.82, 0.82, 0.90),
                ("bert_cls", "max", "xgboost", 0.84, 0.83, 0.85, 0.84, 0.92),
                ("bert_cls", "mean_max", "xgboost", 0.85, 0.84, 0.85, 0.84, 0.93),
                ("longformer", "avg", "xgboost", 0.74, 0.74, 0.76, 0.75, 0.83),
                ("longformer", "max", "xgboost", 0.75, 0.75, 0.76, 0.75, 0.83),
                ("longformer", "mean_max", "xgboost", 0.78, 0.78, 0.79, 0.78, 0.85),
                ("bert_te_sliding", "avg", "xgboost", 0.85, 0.84, 0.87, 0.86, 0.94),
                ("bert_te_sliding", "max", "xgboost", 0.88, 0.89, 0.86, 0.88, 0.95),
                ("bert_te_sliding", "mean_max", "xgboost", 0.90, 0.91, 0.88, 0.89, 0.96),
                ("bert_cls_sliding", "avg", "xgboost", 0.86, 0.85, 0.88, 0.87, 0.94),
                ("bert_cls_sliding", "max", "xgboost", 0.85, 0.85, 0.85, 0.85, 0.93),
                ("bert_cls_sliding", "mean_max", "xgboost", 0.88, 0.88, 0.88, 0.88, 0.95),
            ],
            columns=_RESULTS,
        ),
    ),
    "necker": Published(
        "Necker hospital nephrology notes",
        32_731,
        5_145,
        pd.DataFrame(
            [
                ("Source notes", "Train", 8493.19, 9935.22, 424.02, 560.27, 17_335),
                ("Source notes", "Test", 8578.87, 9733.31, 427.30, 545.52, 15_744),
                ("Target note", "Train", 1436.10, 1013.69, 69.50, 77.19, 14_907),
                ("Target note", "Test", 1436.36, 1033.57, 69.40, 79.26, 12_962),
            ],
            columns=_TABLE_1,
        ),
        pd.DataFrame(
            [
                ("bert_te_sliding", "avg", "xgboost", 0.78, 0.79, 0.78, 0.78, 0.86),
                ("bert_te_sliding", "max", "xgboost", 0.82, 0.83, 0.82, 0.83, 0.90),
                ("bert_te_sliding", "mean_max", "xgboost", 0.83, 0.84, 0.83, 0.83, 0.91),
            ],
            columns=_RESULTS,
        ),
    ),
}


def departures(
    settings: StudySettings, recipes: Mapping[str, Recipe], flow: list[dict[str, Any]]
) -> list[str]:
    """Where this study differs from the paper, or fills in what the paper leaves open."""
    has_hierarchy = bool(set(settings.encoder) & set(HIERARCHIES))
    additions = {"tfidf", "bert_te_sentences", "native", "interaction", "cosine", "fusion"}
    added = [
        name for name in (*settings.encoder, *settings.features, *settings.classifier) if name in additions
    ]
    rules = [
        settings.drop_errors,
        settings.require_encounter,
        settings.require_charttime,
        settings.drop_duplicates,
    ]
    rules += [
        settings.drop_contained,
        settings.iqr_limit == 1.5,
        settings.min_notes == 2,
        not settings.max_patients,
    ]
    rules.append(not any(step["status"].startswith("not applied") for step in flow))
    rules.append(
        settings.published != "mimic" or [name.lower() for name in settings.cohort_category] == ["physician"]
    )
    resized = [
        name for name in _NETWORK if getattr(settings, name) != HierarchySettings.model_fields[name].default
    ]
    statements = {
        **dict.fromkeys(_encoder_departures(recipes), True),
        f"HAN and HTN are not of the authors' size: see {', '.join(resized)}.": has_hierarchy and resized,
        "HAN and HTN were not trained: they have their random weights.": has_hierarchy
        and not settings.epochs,
        "Some training patients are kept for validation, so classifiers see fewer.": settings.validation_share,
        "The paper names no sentence splitter. Here a blank line ends a sentence, and a line break does not.": True,
        "A duplicate is a note with the same text and patient as an earlier one. The paper does not define it.": (
            settings.drop_duplicates
        ),
        "Look-alikes are matched one to one, so on a concatenation XGBoost finds no first split and scores 0.5.": (
            settings.negatives == "look_alike" and "concat" in settings.features
        ),
        "The paper does not say how HAN and HTN were trained. Here they learn to match a history to its held-out "
        "note on a part of the training patients, and their classifiers are fitted on the rest.": has_hierarchy,
        "HAN and HTN keep their backbone frozen. The paper describes it as trainable.": (
            has_hierarchy and not settings.train_backbone
        ),
        "The best classifier is chosen on validation patients, in each seed. The paper chose on the test set.": (
            settings.select_on == "validation"
        ),
        "Hyperparameters were set or searched. The paper used the libraries' defaults.": settings.search,
        f"Not in the paper: {', '.join(added)}.": added,
        "The cohort's rules are not all the paper's; the flow table shows which were applied.": not all(
            rules
        ),
        "The text was cleaned of marks or copied sentences. The paper's was not.": (
            any(step["rule"] == CLEANING_RULE for step in flow)
        ),
        "The pairs are not the paper's single random target and random wrong patient.": (
            (settings.draws, settings.target, settings.negatives) != (1, "random", "random")
        ),
        "The split is not the paper's 80/20, three times over.": (settings.test_share, settings.seeds)
        != (0.2, 3),
    }
    return [statement for statement, holds in statements.items() if holds]


def _encoder_departures(recipes: Mapping[str, Recipe]) -> list[str]:
    found = []
    for name, recipe in recipes.items():
        if recipe.native is not None:  # which is named as an addition
            continue
        usual = ENCODERS.get(name, ENCODERS["bert_te_sliding"])
        papers_models = [LONGFORMER] if usual.global_attention else [BERT, CAMEMBERT]
        if recipe.checkpoint.name.rpartition("/")[2] not in [
            model.rpartition("/")[2] for model in papers_models
        ]:
            found.append(f"{name} uses {recipe.checkpoint.name}, not the paper's model.")
        if usual.global_attention and not recipe.global_attention:
            found.append(f"{name} has no global attention, as its model is not a Longformer.")
        cut = (recipe.unit, recipe.overflow, recipe.window, recipe.stride)
        if name != "htn" and cut != (usual.unit, usual.overflow, usual.window, usual.window // 2):
            found.append(
                "{} cuts notes in its own way: unit {}, overflow {}, window {}, stride {}.".format(name, *cut)
            )
    return found
