"""`longnote erase`: remove patients from a folder, with all that was made from their notes. It needs no Ray."""

import logging
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from longnote.commands import COMMANDS, FOLDERS
from longnote.corpus.ingest import write_selection
from longnote.corpus.parts import Corpus
from longnote.corpus.set_aside import set_aside_files
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels
from longnote.io.database import literal, open_database
from longnote.io.outputs import Output, Summary, published_files, read_summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.io.store import Store
from longnote.io.workspace import PRETRAINING_RUNS, Workspace, dry_running, writing
from longnote.matcher.decisions import DECISIONS_FILE, about_only, decisions_in, write_decisions
from longnote.matcher.journal import Journal
from longnote.tasks.admin.settings import EraseSettings
from longnote.training.provenance import hashed, seen_by

log = logging.getLogger(__name__)


def erase(settings: EraseSettings) -> Summary:
    """Remove patients' notes, vectors and results. Without `confirm` it only says what it would delete."""
    root = Location.parse(settings.out)
    if Corpus.open(root / FOLDERS["ingest"]) is None:
        raise InputError(
            f"{root} holds no corpus. Give the --out of an earlier command, or delete the folder."
        )
    nested = [root / name for name in PRETRAINING_RUNS if Corpus.open(root / name / FOLDERS["ingest"])]
    roots = [*nested, root]  # the root's corpus goes last, so an interrupted run can be repeated
    known = {patient for folder in roots for patient in _patients_in(folder)}
    if unknown := sorted(set(settings.patient) - known):
        raise InputError(
            f"The corpus has no patient {list_labels(unknown)}. Check the id. If a later ingest dropped them, "
            "run this without --patient."
        )
    shared = _shared_stores(root, settings.store or ())
    erased = [_erase_from(folder, settings, shared if folder is root else []) for folder in roots]
    return {
        "confirmed": settings.confirm,
        **{name: sum(each[name] for each in erased) for name in ("notes", "notes_set_aside", "vectors")},
        **{name: [folder for each in erased for folder in each[name]] for name in ("folders", "rewritten")},
        "stores": [str(store.folder) for store in shared],
    }


def _patients_in(root: Location) -> set[str]:
    aside = (file.read_table(["patient_id"])["patient_id"].to_pylist() for file in set_aside_files(root))
    return Corpus(root / FOLDERS["ingest"]).patient_ids().union(*aside)


def _shared_stores(root: Location, named: Sequence[str]) -> list[Store]:
    """The stores elsewhere. Each must be named, since other corpora that share it lose their vectors there."""
    used, own = Records(root).stores(), str(root / "store")
    given = {str(folder): Store(folder) for folder in map(Location.parse, filter(None, named))}
    given.pop(own, None)
    for name, store in given.items():
        if name in used and store.is_new:
            log.warning("The store %s is gone. If it was moved, give its new place as --store too.", name)
        elif name not in used and not store.holds_any(Corpus(root / FOLDERS["ingest"]).distinct("text_hash")):
            raise InputError(
                f"{name} is not a store that holds vectors of these notes. Check --store. Apart from its own, "
                f"this folder has used {', '.join(used) or 'no store'}."
            )
    if missing := [name for name in used if name not in given]:
        raise InputError(f"These notes have vectors in {', '.join(missing)}. Give that as --store too.")
    return list(given.values())


def _erase_from(root: Location, settings: EraseSettings, shared: list[Store]) -> Summary:
    """The notes go last, so that an interrupted run can be repeated."""
    with writing(root.uri, "ingest") if settings.confirm else dry_running(root.uri) as workspace:
        corpus, output = Corpus(root / FOLDERS["ingest"]), workspace.output("ingest")
        before, patients = read_summary(corpus.folder) or {}, ", ".join(map(literal, settings.patient))
        with open_database(workspace.scratch, settings.memory_gb) as database:
            condition = f"patient_id NOT IN ({patients})" if patients else "true"
            after = write_selection(database, corpus, condition, output.draft)
        remainder, cache = Corpus(output.draft), workspace.cache
        results = list(_results_to_withdraw(workspace, remaining := remainder.patient_ids()))
        folders = [result.folder for result in results] + ([cache.folder] if cache.entries() else [])
        forgetting = [
            each
            for each in COMMANDS
            if each.can_forget and published_files(workspace.output(each.name).folder)
        ]
        kept = remainder.distinct("text_hash")
        vectors = sum(store.keep_only(kept, settings.confirm) for store in [workspace.store(), *shared])
        if settings.confirm:
            _forget_decisions(workspace, settings, remaining)
            cache.clear()
            for command in forgetting:
                command.forget(workspace, remainder)
            for result in results:
                result.withdraw(keeping=[DECISIONS_FILE])
        set_aside = sum(_erase_set_aside(file, settings, workspace) for file in set_aside_files(root))
        if settings.confirm:
            output.publish(before | after)
    return {
        "notes": before["notes"] - after["notes"],
        "notes_set_aside": set_aside,
        "vectors": vectors,
        "folders": list(map(str, folders)),
        "rewritten": [str(workspace.output(command.name).folder) for command in forgetting],
    }


def _results_to_withdraw(workspace: Workspace, remaining: set[str]) -> Iterator[Output]:
    """Every result, but for a pretrained model that saw none of those who go. That one takes days to make again."""
    for command in (each.name for each in COMMANDS if each.writes and not each.can_forget):
        output = workspace.output(command)
        if command == "ingest" or read_summary(output.folder) is None:
            continue
        if command != "pretrain" or not seen_by(output.folder / "model") <= hashed(remaining):
            yield output


def _forget_decisions(workspace: Workspace, settings: EraseSettings, remaining: set[str]) -> None:
    """Reviewers' decisions cannot be made again, so those about the other patients stay."""
    if DECISIONS_FILE in published_files(folder := workspace.output("audit").folder):
        with open_database(workspace.scratch, settings.memory_gb) as database:
            decisions = decisions_in(database, folder, SourceSettings())
        journal = Journal.read(workspace.root)
        write_decisions(about_only(journal.applied_to(decisions), remaining, settings.patient), folder)
        journal.delete()


def _erase_set_aside(file: Location, settings: EraseSettings, workspace: Workspace) -> int:
    """Remove the patients' notes from a file of notes that were set aside, or all if none is named."""

    def stays(rows: pa.Table | pa.RecordBatch) -> pa.Array:
        return pc.invert(pc.is_in(rows["patient_id"], pa.array(settings.patient, pa.string())))

    owners = file.read_table(["patient_id"])
    kept = len(owners.filter(stays(owners))) if settings.patient else 0
    if settings.confirm and not kept:
        file.delete()
    elif settings.confirm and kept < len(owners):
        draft = workspace.new_scratch()
        with file.open_parquet() as rows:
            draft.write_tables(pa.table(batch.filter(stays(batch))) for batch in rows.iter_batches(1024))
        draft.move_to(file)
    return len(owners) - kept


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    what = f"{summary['notes']:,} notes and {summary['vectors']:,} stored vectors"
    if summary["notes_set_aside"]:
        what += f", {summary['notes_set_aside']:,} notes that were set aside"
    folders = "".join(f"\n  {folder}" for folder in summary["folders"])
    listed = what + (f", and all that longnote wrote in:{folders}" if folders else ".")
    listed += "".join(f"\nTheir passages also go from {folder}." for folder in summary["rewritten"])
    return (
        f"Deleted {listed}"
        if summary["confirmed"]
        else f"Nothing was deleted. With --confirm, these go: {listed}"
    )
