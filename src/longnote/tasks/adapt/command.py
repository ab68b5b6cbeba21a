"""`longnote adapt`: from a notes table to an embedding model that knows them, if it is the better for that."""

import logging

from longnote.corpus.splits import load_holdout
from longnote.corpus.staging import stage_corpus
from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location
from longnote.io.store import fingerprint
from longnote.io.temporary import temporary_folder
from longnote.io.workspace import Workspace, writing
from longnote.tasks.adapt.charts import Split
from longnote.tasks.adapt.evaluation import OwnChart
from longnote.tasks.adapt.method import Method
from longnote.tasks.adapt.report import report_page, result_lines
from longnote.tasks.adapt.settings import AdaptSettings
from longnote.tasks.adapt.static.method import Static
from longnote.training.provenance import hashed, record_patients

log = logging.getLogger(__name__)


def adapt(settings: AdaptSettings) -> Summary:
    """Train a model, measure it on patients whom it has not seen, and publish it unless it got worse."""
    method = _method(settings)
    with writing(settings.out, "adapt") as workspace:
        staged = stage_corpus(settings, workspace)
        with open_database(workspace.scratch, settings.memory_gb) as database:
            split = Split.of(
                staged.draft,
                load_holdout(database, settings, settings),
                settings.held_out,
                method.seen_before,
            )
        output = workspace.output("adapt")
        run = _name_of_run(method, staged.summary["digest"], split)
        earlier = read_summary(output.folder)
        if earlier and earlier["run"] == run:
            staged.publish()
            log.info("The model in %s was adapted with these notes and settings.", output.folder / "model")
            return earlier
        method.kept = workspace.cache.entry("adapt", {"run": run})
        facts = _train_and_measure(method, split, settings, workspace, output.draft / "model")
        summary = staged.counts | {"run": run, "folder": str(output.folder)} | facts
        (output.draft / "report.html").write_bytes(report_page(summary, settings).encode())
        staged.publish()
        summary = workspace.publish("adapt", settings, summary)
        method.kept.delete()
    return summary


def _method(settings: AdaptSettings) -> Method:
    if settings.static:
        return Static(settings)
    from longnote.tasks.adapt.contrastive.method import Contrastive  # imports Ray

    return Contrastive(settings)


def _name_of_run(method: Method, corpus_digest: str, split: Split) -> str:
    patients = [sorted(split.training.patients), sorted(split.held_out.patients)]
    start = method.start and method.start.digest
    return fingerprint(
        {"method": method.describe(), "start": start, "corpus": corpus_digest, "patients": patients}
    )


def _train_and_measure(
    method: Method, split: Split, settings: AdaptSettings, workspace: Workspace, folder: Location
) -> Summary:
    question = OwnChart.draw(split.held_out)
    if question.patients < 2:
        raise InputError("The held-out patients have too little text to measure a model on. Add notes.")
    charts = split.training
    # On this machine, since loading a model from an object store leaves a copy that `erase` cannot reach.
    with temporary_folder(workspace.scratch) as local:
        trained = Location.parse(local / "trained")
        facts = method.train(charts, workspace, trained)
        log.info("Measuring the model on %d held-out patients.", question.patients)
        ranks = {
            "tfidf": question.ranks_by_tfidf(),
            "before": question.ranks_by_model(
                method.untrained(Location.parse(local / "untrained")), settings.device
            ),
            "after": question.ranks_by_model(trained.uri, settings.device),
        }
        figures = question.figures(ranks, compared="after")
        _refuse_if_worse(figures, question.patients, method)
        if method.refits:
            log.info("Training again, with the held-out patients.")
            charts = split.both
            facts = method.train(charts, workspace, folder)
        else:
            trained.copy_folder_to(folder)
    start = method.start
    seen = hashed(charts.patients) | method.seen_before
    record_patients(folder, seen, token_types=bool(start and start.token_types), is_adapted=True)
    return facts | {
        "method": method.name,
        "model": start and start.name,
        "model_revision": start and start.revision,
        "patients": len(charts.patients),
        "patients_held_out": question.patients,
        "held_out_seen_before": len(hashed(split.held_out.patients) & method.seen_before),
        "notes_held_out": len(question.texts),
        "patients_in_test_set": split.test_patients,
        "refitted": method.refits,
        "own_chart": figures,
    }


def _refuse_if_worse(figures: dict[str, Summary], patients: int, method: Method) -> None:
    before, after, tfidf = (figures[name]["first"] for name in ("before", "after", "tfidf"))
    # Without a model to go back to, a fall that chance explains is no reason to leave the user with none.
    is_worse = after < before if method.start else figures["before"]["lead_interval"][1] < 0
    if is_worse:
        advice = "Keep the model as it is, add notes, or try --static." if method.start else "Add notes."
        raise InputError(
            f"The model got worse, so it was not published. Among {patients:,} held-out patients, a note's own chart "
            f"was the nearest for {before:.1%} of the notes before, and {after:.1%} after (TF-IDF: {tfidf:.1%}). "
            f"{advice}"
        )


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    return result_lines(summary)
