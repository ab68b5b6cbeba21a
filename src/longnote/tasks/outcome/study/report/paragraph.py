"""The methods paragraph. It says what this study did, and nothing that it did not."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from longnote.tasks.outcome.examples.inputs import recipe_of
from longnote.tasks.outcome.kinds import Multiclass, Outcome, Survival
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.methods import COVARIATES, method_named
from longnote.tasks.outcome.methods.stack.method import MOST_FOR_FOLDS
from longnote.tasks.outcome.study.design import OutcomeDesign
from longnote.tasks.outcome.study.report.variables import FEWEST_PATIENTS
from longnote.tasks.outcome.study.results import Results
from longnote.version import VERSION

_STACK = "a weighted blend of L2- and L1-penalised linear models of words and two-word phrases"
_TUNED = "{model}, fine-tuned on {snippets} of up to {window} tokens"
_READ_IN_ORDER = _TUNED + ", whose states were then read by a bidirectional LSTM"
_METHODS = {
    COVARIATES: "a weighted blend of a penalised linear model and boosted trees, of the covariates alone",
    "tfidf": "an L2-penalised linear model of the TF-IDF of words",
    "stack_words": _STACK,
    "stack": _STACK + ", and a linear model of note vectors from {model}",
    "xgboost": "boosted trees on note vectors from {model}",
    "lstm": "a bidirectional LSTM over {words}",
    "lstm_attention": "a bidirectional LSTM with attention over {words}",
    "han": "a hierarchical attention network over {words}",
    "rcnn": "a recurrent convolutional network over {words}",
    **dict.fromkeys(("bert", "xlnet", "clinical_bert", "clinical_xlnet"), _READ_IN_ORDER),
    "clinical_xlnet_mean": _TUNED + ", whose probabilities were averaged",
}


def methods_paragraph(
    design: OutcomeDesign,
    results: Results,
    outcomes: Sequence[Outcome],
    flow: pd.DataFrame,
    test_patients_seen: Mapping[str, int],
) -> str:
    sentences = [
        *_cohort(design, flow),
        *map(_outcome, outcomes),
        *_models(design),
        *_validation(design, results),
        *(
            f"However, {name} had been trained on {count:,} of them."
            for name, count in test_patients_seen.items()
        ),
        *_statistics(design, results, outcomes),
        f"The analysis used longnote {VERSION}.",
    ]
    return " ".join(sentences)


def _cohort(design: OutcomeDesign, flow: pd.DataFrame) -> Iterator[str]:
    rows, settings = design.examples.rows, design.settings
    patients = rows["patient_id"].nunique()
    left_out = flow["examples"].iloc[0] - len(rows)
    examples = "" if patients == len(rows) else f"{len(rows):,} examples from "
    excluded = f", after leaving out {left_out:,} without a label or usable notes" if left_out else ""
    yield f"We studied {examples}{patients:,} patients{excluded}."
    whose = "encounter's" if rows["encounter_id"].notna().any() else "patient's"
    kinds = f" ({_listed(settings.category)})" if settings.category else ""
    has_cut_off = rows["prediction_time"].notna().any()
    when = "that were available by its prediction time" if has_cut_off else "of any date"
    yield f"Each prediction used the {whose} notes{kinds} {when}."
    if settings.clean_text:
        has_vectors = any("vectors" in method_named(name).reads for name in settings.methods)
        exception = ", except for note vectors" if has_vectors else ""
        yield f"Text was lower-cased, and bracketed spans and digits were removed{exception}."


def _outcome(outcome: Outcome) -> str:
    kind = outcome.kind
    if isinstance(kind, Survival):
        horizons = _listed([f"{horizon:g}" for horizon in kind.horizons])
        return (
            f"The time to {outcome.name} was modelled with proportional hazards and right censoring. It was assessed "
            f"by Harrell's and Uno's C-index, and at {horizons} {outcome.unit} by the AUROC and Brier score, with "
            "inverse probability of censoring weights. Median follow-up was estimated by the reverse Kaplan-Meier "
            "method."
        )
    what = f"had {len(kind.classes)} classes" if isinstance(kind, Multiclass) else f"was {kind.name}"
    return f"The outcome {outcome.name} {what}, and was assessed by {_listed(list(kind.metrics.values()))}."


def _models(design: OutcomeDesign) -> Iterator[str]:
    settings = design.settings
    described = [_method(name, design) for name in settings.methods]
    yield f"We fitted {_listed(described, '; ')}."
    if settings.covariate:
        yield (
            f"Every model was given {_listed(list(design.covariates))}, with an indicator for missing values."
        )
        if any("mean" in rule for rule in CovariateCoding.learn(design.covariates).rules.values()):
            yield "Numbers were standardised, and a missing one was set to the training mean."
    if design.checkpoints:
        yield f"Language models encoded text in {design.precision}."


def _method(name: str, design: OutcomeDesign) -> str:
    if name not in _METHODS:
        return f"the method {name}"
    settings = design.settings
    words = f"the {settings.keep} {settings.max_words:,} words"
    values: dict[str, Any] = {
        "words": "words" if "max_words" in settings.search.get(name, {}) else words,
        "snippets": f"the {settings.keep} {settings.max_snippets} snippets",
    }
    if name in design.checkpoints:
        checkpoint = design.checkpoints[name]
        values |= {"model": checkpoint.name, "window": recipe_of(name, checkpoint, settings).window}
    return f"{_METHODS[name].format(**values)} ({name})"


def _validation(design: OutcomeDesign, results: Results) -> Iterator[str]:
    settings = design.settings
    if settings.folds:
        yield (
            f"Performance was estimated by {settings.folds}-fold cross-validation, stratified and split by "
            "patient, with the folds' predictions pooled."
        )
    else:
        chosen = (
            "chosen by a hash of their identifiers" if settings.splits is None else "as listed beforehand"
        )
        yield f"Performance was measured on {len(design.test_patients):,} held-out patients, {chosen}."
    if settings.seeds > 1:
        changed = "folds" if settings.folds else "random seeds"
        yield f"We report means and standard deviations over {settings.seeds} repeats with different {changed}."
    methods = [method_named(name) for name in settings.methods]
    if any(method.tunes_itself for method in methods):
        is_large = any(len(split.development) > MOST_FOR_FOLDS for split in design.splits.values())
        where = (
            f", or on validation patients for text in over {MOST_FOR_FOLDS:,} examples" if is_large else ""
        )
        yield f"Blends were tuned by five-fold cross-validation within the development patients{where}."
    if any(method.is_network or method.ablation_of for method in methods):
        yield "Networks were trained with Adam, and kept at the epoch that did best on validation patients."
    searched = {cell[0].method: list(cell[0].parameters) for cell in results.grid if len(cell) > 1}
    for name, parameters in searched.items():
        yield f"For {name}, a search on validation patients set {_listed(parameters)}."
    yield "No model was fitted or tuned in this study on the patients on whom it was tested."


def _statistics(design: OutcomeDesign, results: Results, outcomes: Sequence[Outcome]) -> Iterator[str]:
    if not results.complete:
        return
    settings = design.settings
    metrics = _listed(list(dict.fromkeys(each.kind.metrics[each.kind.main_metric] for each in outcomes)))
    yield (
        f"The 95% intervals of the {metrics} are percentiles of {results.resamples:,} bootstrap resamples of "
        "patients, without refitting."
    )
    if len(results.comparisons):
        adjusted = ", with Holm's adjustment" if results.comparisons["outcome"].duplicated().any() else ""
        yield f"Methods were compared on the same resamples{adjusted}."
    with_ratios = [outcome for outcome in outcomes if outcome.kind.ratio]
    decisions = ", and clinical utility by decision curves" if with_ratios else ""
    yield f"Calibration was assessed in bins of equal size and by its slope{decisions}."
    if any(isinstance(outcome.kind, Survival) for outcome in outcomes):
        yield "Observed risks are Kaplan-Meier estimates, with Wilson intervals from Greenwood's variance."
    if with_ratios:
        yield from _ratios(design, {outcome.kind.ratio: outcome.kind.regression for outcome in with_ratios})
    if not design.examples.rows["patient_id"].is_unique:
        yield "Variances of ratios, slopes and observed values were clustered by patient."
    if settings.seeds > 1:
        yield f"Calibration{', ratios and decision curves are' if with_ratios else ' is'} of the first repeat."


def _ratios(design: OutcomeDesign, regressions: Mapping[str, str]) -> Iterator[str]:
    fitted = _listed([f"{ratio}s by {regression}" for ratio, regression in regressions.items()])
    yield f"Among the tested patients we estimated {fitted}, with Wald intervals."
    if design.settings.methods != (COVARIATES,):
        part = "the part of a model's held-out prediction that came from the text"
        score = part if design.settings.covariate else "a model's held-out linear predictor"
        centred = "centred within folds and " if design.settings.folds else ""
        yield f"The notes' score was {score}, {centred}scaled to one standard deviation, and was taken as given."
    if design.settings.covariate:
        yield (
            "Missing covariates had an indicator there too, and any categories with fewer than "
            f"{FEWEST_PATIENTS} patients were pooled."
        )


def _listed(items: Sequence[str], between: str = ", ") -> str:
    last = " and " if between == ", " else f"{between}and "
    return last.join(filter(None, [between.join(items[:-1]), items[-1]]))
