"""`longnote predict`: score patients with a model that `outcome` saved."""

import logging

import pandas as pd

from longnote.corpus.examples.matching import example_counts
from longnote.corpus.examples.table import KEYS
from longnote.corpus.staging import stage_corpus
from longnote.engine.cluster import cluster_capacity
from longnote.engine.encoding.precision import likely_device
from longnote.engine.hardware import uses_gpus
from longnote.engine.on_demand import Runtime
from longnote.engine.settings import EncodingRunSettings
from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.workspace import Workspace, writing
from longnote.reports.tables import to_csv
from longnote.tasks.outcome.examples.encoding import encode_inputs
from longnote.tasks.outcome.examples.inputs import Inputs
from longnote.tasks.outcome.examples.selection import Examples, with_keys
from longnote.tasks.outcome.examples.to_score import KNOWN_LABEL
from longnote.tasks.outcome.kinds import Binary
from longnote.tasks.outcome.meds import fits_meds, meds_predictions
from longnote.tasks.outcome.model import OutcomeModel
from longnote.tasks.outcome.settings import PredictSettings

log = logging.getLogger(__name__)


def predict(settings: PredictSettings) -> Summary:
    """Write a prediction for every patient, or for each row of `examples`."""
    if settings.fitted is None:
        raise InputError("The setting 'fitted' is required: give --fitted a folder of outcome/models.")
    model = OutcomeModel.load(settings.fitted, device="cpu")  # any GPU is for the workers that encode
    with writing(settings.out, "predict") as workspace:
        staged = stage_corpus(settings, workspace, keep=False)
        output = workspace.output("predict")
        with open_database(workspace.scratch, settings.memory_gb) as database:
            table, examples, flow = model.select(database, staged.draft, settings, workspace.new_scratch())
        scored = model.score(examples, _inputs(model, examples, settings, workspace), workspace.scratch)
        if settings.explain:
            (output.draft / "explanations.parquet").write_tables(model.explanations(examples))
        staged.publish()
        (output.draft / "predictions.parquet").write_table(with_keys(scored))
        left_out = table.merge(scored[KEYS.names], how="left_anti")[KEYS.names]
        (output.draft / "unscored.parquet").write_table(with_keys(left_out))
        (output.draft / "flow.csv").write_bytes(to_csv(pd.DataFrame(flow)).encode())
        if isinstance(model.kind, Binary) and fits_meds(scored):
            (output.draft / "meds.parquet").write_table(
                meds_predictions(scored.assign(label=examples.rows[KNOWN_LABEL]))
            )
        facts = {
            **{name: model.card[name] for name in ("outcome", "method", "model")},
            **example_counts(flow),
        }
        summary = workspace.publish("predict", settings, staged.counts | facts)
    log.info(
        f"Wrote {len(scored):,} predictions to {output.folder / 'predictions.parquet'}; {len(left_out):,} examples "
        "had no notes to use. They are for research, and not validated for care."
    )
    return summary


def _inputs(
    model: OutcomeModel, examples: Examples, settings: PredictSettings, workspace: Workspace
) -> Inputs:
    if model.checkpoint is None:
        return Inputs(model.method, model.settings)
    with Runtime(settings.cpus) as runtime:
        run = EncodingRunSettings.load(
            **settings.model_dump(exclude={"fitted", "examples", "explain", "precision"})
        )
        on_gpu = uses_gpus(run, cluster_capacity()) if runtime.is_started else likely_device(run) == "cuda"
        run = run.model_copy(update={"precision": model.precision_for(settings.precision, on_gpu)})
        if "least_cosine" not in settings.model_fields_set:  # it decides which layers run in int8
            run = run.model_copy(update={"least_cosine": model.settings.least_cosine})
        return encode_inputs(
            model.method, model.checkpoint, model.settings, examples, run, workspace, runtime
        )
