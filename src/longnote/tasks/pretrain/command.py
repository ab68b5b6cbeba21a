"""`longnote pretrain`: from a notes table to a language model that knows their language."""

import logging

import pandas as pd

from longnote.corpus.splits import load_holdout
from longnote.corpus.staging import stage_corpus
from longnote.encoders.catalog import XLNET
from longnote.encoders.models.checkpoint import RECORD, Checkpoint
from longnote.encoders.models.native import NativeRecipe
from longnote.engine.cluster import check_shared, wait_for
from longnote.engine.on_demand import Runtime
from longnote.engine.trainer import WorkerGroup, run_training
from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location
from longnote.io.store import fingerprint
from longnote.io.workspace import Workspace, writing
from longnote.reports.tables import to_csv
from longnote.tasks.pretrain.charts import PretrainingCharts
from longnote.tasks.pretrain.settings import PretrainingSettings, PretrainSettings, ScratchSettings
from longnote.tasks.pretrain.start import new_model, objective_of
from longnote.tasks.pretrain.tokenising import Tokenising
from longnote.tasks.pretrain.worker import Pretraining
from longnote.training.documents import snippet_recipe
from longnote.training.progress import PROGRESS, showing_progress
from longnote.training.provenance import hashed, patients_seen, save_encoder

log = logging.getLogger(__name__)

_METHOD = 1  # part of a run's name. Raise it when a change alters what pretraining gives
_DECISIVE = {*PretrainingSettings.model_fields, *ScratchSettings.model_fields, "clean_text"} - {
    "piece_size",
    "checkpoint_steps",
}


def pretrain(settings: PretrainSettings) -> Summary:
    """Pretrain on every patient outside the test set."""
    given = None if settings.from_scratch else Checkpoint.resolve(settings.model or XLNET)
    objective = (
        objective_of(given) if given else "permutation" if settings.from_scratch == "xlnet" else "masked"
    )
    recipe = _own_recipe(given) if given else None
    with writing(settings.out, "pretrain") as workspace:
        staged = stage_corpus(settings, workspace)
        with open_database(workspace.scratch, settings.memory_gb) as database:
            charts = PretrainingCharts.select(
                staged.draft, load_holdout(database, settings, settings), settings.clean_text
            )
        # Without the libraries' versions: an upgrade must not throw away days of training.
        described = _describe(settings, given, staged.summary["digest"], charts)
        output, name = workspace.output("pretrain"), fingerprint(described)
        # A model that 0.1.0 finished stays, but its checkpoints were trained without XLNet's token types.
        token_types = given.token_types if given else objective == "permutation"
        folder = workspace.cache.entry("pretrain", described | ({"token_types": True} if token_types else {}))
        if (earlier := read_summary(output.folder)) and earlier["run"] == name:
            staged.publish()
            log.info("The model in %s was pretrained with these notes and settings.", output.folder / "model")
            return earlier
        if not (folder / "model" / RECORD).exists():
            _train(
                given or _new_start(settings, charts, folder / "start"), charts, settings, workspace, folder
            )
        staged.publish()
        progress = (folder / PROGRESS).read_json()
        curve = progress.pop("curve")
        (folder / "model").copy_folder_to(output.draft / "model")
        if recipe is not None:
            recipe.save(output.draft / "model")
        (output.draft / "training.csv").write_bytes(to_csv(pd.DataFrame(curve)).encode())
        facts = {
            "run": name,
            "objective": objective,
            "model": given and given.name,
            "model_revision": given and given.revision,
            "patients": len(charts.training),
            "patients_held_out": len(charts.held_out),
            "patients_in_test_set": charts.test_patients,
            "first_perplexity": curve[0]["perplexity"],
            "perplexity": curve[-1]["perplexity"],
            **progress,
        }
        summary = workspace.publish("pretrain", settings, staged.counts | facts)
        folder.delete()
    log.info(
        "Held-out perplexity went from {first_perplexity:,.1f} to {perplexity:,.1f}; a unigram model's is "
        "{unigram_perplexity:,.1f}. The model is in {0}.".format(output.folder / "model", **summary)
    )
    return summary


def _own_recipe(start: Checkpoint) -> NativeRecipe | None:
    """An embedding model's pooling and prompts, which the pretrained model keeps."""
    try:
        return NativeRecipe.of(start) if start.has_own_recipe else None
    except InputError as error:  # pretraining itself needs no recipe
        log.warning("The pretrained model will have no recipe. %s", error)
        return None


def _describe(
    settings: PretrainSettings, given: Checkpoint | None, corpus_digest: str, charts: PretrainingCharts
) -> Summary:
    """All that decides the model. Workers and pieces do not, so a run may resume with others."""
    return {
        "method": _METHOD,
        "start": given and given.digest,
        "corpus": corpus_digest,
        "patients": [sorted(charts.training), sorted(charts.held_out)],
        "settings": settings.model_dump(mode="json", include=_DECISIVE),
    }


def _new_start(settings: PretrainSettings, charts: PretrainingCharts, folder: Location) -> Checkpoint:
    """Kept until the run ends, as training a tokenizer twice need not give the same one."""
    if not (folder / RECORD).exists():
        log.info("Training a tokenizer of up to %d tokens.", settings.vocabulary)
        model, tokenizer = new_model(settings, charts.tokenizer_sample(), settings.length, settings.seed)
        save_encoder(model, tokenizer, hashed(charts.training), folder)
    return Checkpoint.resolve(folder.uri)


def _train(
    start: Checkpoint,
    charts: PretrainingCharts,
    settings: PretrainSettings,
    workspace: Workspace,
    folder: Location,
) -> None:
    recipe = snippet_recipe(start, settings.length)
    with Runtime(settings.cpus) as runtime:
        group = WorkerGroup.choose(settings, runtime.capacity(), settings.train_workers, every_gpu=True)
        runtime.start()
        wait_for(group.resources, settings.wait_seconds, group.count)
        check_shared(workspace.scratch)
        sequences = Tokenising(charts, recipe, workspace.new_scratch()).run(settings.memory_gb)
        count = sequences.training.count
        if not count or not sequences.held_out:
            raise InputError("The notes leave no tokens to train on, or none to hold out. Add notes.")
        epochs = settings.steps * settings.batch_size / count
        log.info(
            f"Pretraining on {count:,} sequences of {len(charts.training):,} patients, {epochs:,.1f} times "
            f"over. {charts.test_patients:,} test patients are left out."
        )
        seen = patients_seen(start) | hashed(charts.training)
        work = Pretraining(start, sequences, settings, seen, settings.clean_text, folder)
        remark = "step {step:,}, held-out perplexity {perplexity:,.1f}"
        with showing_progress("Pretraining", folder / PROGRESS, settings.steps, remark):
            run_training(work, group, folder / "checkpoints")
