"""`longnote predict`: score patients with a model that `outcome` saved."""

import logging
from typing import Any

import pandas as pd

from longnote.corpus.columns import key_of
from longnote.corpus.labels import KEYS, as_binary, read_examples
from longnote.corpus.parts import Corpus
from longnote.corpus.staging import stage_corpus
from longnote.encoders.checkpoint import Checkpoint
from longnote.engine.hardware import Capacity, uses_gpus
from longnote.engine.runtime import ray_runtime
from longnote.engine.settings import EncodingRunSettings
from longnote.errors import InputError
from longnote.io.database import Database, open_database
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import Workspace, writing
from longnote.reports.tables import to_csv
from longnote.tasks.outcome.encoding import encode_inputs
from longnote.tasks.outcome.examples import Examples, example_counts, select_examples
from longnote.tasks.outcome.inputs import Inputs
from longnote.tasks.outcome.meds import fits_meds, meds_predictions
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.outputs import with_keys
from longnote.tasks.outcome.saved import CARD, SavedModel
from longnote.tasks.outcome.settings import MethodSettings, PredictSettings

log = logging.getLogger(__name__)


def predict(settings: PredictSettings) -> Summary:
    """Write a probability for every patient, or for each row of `examples`."""
    saved = _find_model(settings.fitted)
    card = saved.card()
    with writing(settings.out, "predict") as workspace:
        staged, output = stage_corpus(settings, workspace), workspace.output("predict")
        with open_database(workspace.scratch, settings.memory_gb) as database:
            table = _rows_to_score(database, staged.draft, settings, card["outcome"])
            examples, flow = select_examples(
                database, staged.draft, table, settings.category or card["category"], workspace.new_scratch()
            )
        scored = examples.rows.assign(
            outcome=card["outcome"], probability=_score(saved, examples, settings, workspace)
        )
        staged.publish()
        (output.draft / "predictions.parquet").write_table(with_keys(scored.drop(columns="label")))
        left_out = table.merge(scored[KEYS.names], how="left_anti")[KEYS.names]
        (output.draft / "unscored.parquet").write_table(with_keys(left_out))
        (output.draft / "flow.csv").write_bytes(to_csv(pd.DataFrame(flow)).encode())
        if fits_meds(scored):
            (output.draft / "meds.parquet").write_table(meds_predictions(scored))
        facts = {
            **{name: card[name] for name in ("outcome", "method", "model")},
            **example_counts(flow),
        }
        summary = workspace.publish("predict", settings, staged.counts | facts)
    log.info(
        f"Wrote {len(scored):,} probabilities to {output.folder / 'predictions.parquet'}; {len(left_out):,} examples "
        "had no notes to use. They are for research, and not validated for care."
    )
    return summary


def _find_model(fitted: str | None) -> SavedModel:
    if fitted is None:
        raise InputError("The setting 'fitted' is required: give --fitted a folder of outcome/models.")
    folder = Location.parse(fitted)
    if SavedModel(folder).is_whole:
        return SavedModel(folder)
    cards = (
        []
        if folder.is_file()
        else [name for name in folder.files(f"/{CARD}") if not name.startswith("cache/")]
    )
    if len(cards) == 1:
        return SavedModel((folder / cards[0]).parent)
    if cards:
        raise InputError(
            f"{folder} holds {len(cards)} models. Give --fitted one, such as {(folder / cards[0]).parent}."
        )
    raise InputError(
        f"{folder} holds no model that `longnote outcome` saved. Give --fitted a folder of outcome/models."
    )


def _rows_to_score(
    database: Database, corpus: Corpus, settings: PredictSettings, outcome: str
) -> pd.DataFrame:
    """The keys, and the `label` if the table has this outcome's."""
    if settings.examples is None:
        table = pd.DataFrame({"patient_id": list(corpus.patient_ids())})
        table = table.assign(encounter_id=None, prediction_time=pd.NaT)
    else:
        table = read_examples(database, settings.examples, settings).rename(columns=key_of)
    labels = as_binary(table[key_of(outcome)]) if key_of(outcome) in table else float("nan")
    return (
        table[KEYS.names]
        .assign(label=labels)
        .drop_duplicates(KEYS.names)
        .sort_values(KEYS.names, ignore_index=True)
    )


def _precision(of_study: str, settings: PredictSettings) -> str:
    # int8 would be calibrated anew, so a probability would depend on who else is scored.
    is_out_of_reach = of_study == "int8" or (
        of_study == "fp16" and not uses_gpus(settings, Capacity.of_cluster())
    )
    automatic = "fp32" if is_out_of_reach else of_study
    if (precision := automatic if settings.precision == "auto" else settings.precision) != of_study:
        log.warning(
            "The study ran in %s and this runs in %s, so probabilities may differ.", of_study, precision
        )
    return precision


def _score(saved: SavedModel, examples: Examples, settings: PredictSettings, workspace: Workspace) -> Any:
    card, learned = saved.card(), saved.learned()
    method, own = card["method"], MethodSettings.load(**card["settings"])
    inputs = Inputs(method, own)
    if method_named(method).reads != "text":
        checkpoint = Checkpoint.resolve((saved.folder / "encoder").uri)
        with ray_runtime(settings.cpus):
            precision = _precision(own.precision, settings)
            shared = settings.model_dump(exclude={"fitted", "examples", "precision"})
            run = EncodingRunSettings.load(**shared, precision=precision)
            inputs = encode_inputs(method, checkpoint, own, examples, run, workspace)
    return method_named(method).score(learned, inputs.load(examples, workspace.scratch), own)
