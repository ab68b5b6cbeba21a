"""`longnote erase`: remove patients from a folder, with all that was made from their notes. It needs no Ray."""

from collections.abc import Iterator, Sequence

import pandas as pd

from longnote.commands import COMMANDS, FOLDERS
from longnote.corpus.erased import ErasedPatients, FormerPatients, MisfiledNote
from longnote.corpus.ingest.writing import write_remainder
from longnote.corpus.parts import Corpus
from longnote.corpus.set_aside import remove_rows
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, open_database
from longnote.io.outputs import Output, Summary, published_files, read_summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.io.store import Store
from longnote.io.workspace import PRETRAINING_RUNS, Workspace, dry_running, writing
from longnote.matcher.decisions import DECISIONS, DECISIONS_FILE, decisions_in, write_decisions
from longnote.matcher.journal import Journal
from longnote.tasks.admin.settings import EraseSettings
from longnote.tasks.admin.shared_stores import shared_stores
from longnote.tasks.admin.traces import (
    count_misfiled,
    known_notes,
    known_patients,
    load_traces,
    misfiled_notes,
    remaining_decisions,
    set_aside_to_erase,
)
from longnote.training.provenance import hashed, seen_by

_COUNTS = ("notes", "notes_misfiled", "notes_set_aside", "vectors")
_LISTS = ("folders", "rewritten")


def erase(settings: EraseSettings) -> Summary:
    """Remove patients' notes, vectors and results. Without `confirm` it only says what it would delete."""
    root = Location.parse(settings.out)
    if not _has_corpus(root):
        raise InputError(
            f"{root} holds no corpus. Give the --out of an earlier command, or delete the folder."
        )
    nested = [root / name for name in PRETRAINING_RUNS if _has_corpus(root / name)]
    if settings.undo:
        return _undo([*nested, root], settings)

    misfiled = _find_patients([*nested, root], settings)
    shared = shared_stores(root, settings)
    # The root goes last: its decisions tell which notes are misfiled, should this run have to be repeated.
    erased = [_erase_from(folder, settings, misfiled, []) for folder in nested]
    erased.append(_erase_from(root, settings, misfiled, shared))
    return {
        "confirmed": settings.confirm,
        **{name: sum(each[name] for each in erased) for name in _COUNTS},
        **{name: [folder for each in erased for folder in each[name]] for name in _LISTS},
        "stores": [str(store.folder) for store in shared],
    }


def _has_corpus(root: Location) -> bool:
    folder = root / FOLDERS["ingest"]
    if published_files(folder) and read_summary(folder) is None:
        with writing(root.uri, "ingest"):
            pass  # this finishes what a killed run was publishing
    return Corpus.open(folder) is not None


def _find_patients(roots: Sequence[Location], settings: EraseSettings) -> list[MisfiledNote]:
    """Refuse an id that no folder knows, and return the patients' notes that lie or lay in other charts."""
    known: set[str] = set()
    unknown_notes = set(settings.note)
    misfiled: list[MisfiledNote] = []
    for root in roots:
        with (
            dry_running(root.uri) as workspace,
            open_database(workspace.scratch, settings.memory_gb) as database,
        ):
            _load(database, workspace, Journal.read(root), settings)
            known |= known_patients(database)
            unknown_notes -= known_notes(database)
            misfiled += misfiled_notes(database)
        erased = ErasedPatients.read(Records(root))
        known |= {patient for patient in settings.patient if patient in erased}
        known |= FormerPatients(Records(root)).among(settings.patient)
    unknown = sorted(set(settings.patient) - known)
    if unknown:
        raise InputError(
            f"The folder knows no patient {list_labels(unknown)}. Check the id. To erase what is left of all "
            "notes that the corpus no longer has, run this without --patient."
        )
    if unknown_notes:
        raise InputError(f"The corpus has no note {list_labels(sorted(unknown_notes))}. Check --note.")
    return misfiled


def _load(database: Database, workspace: Workspace, journal: Journal, settings: EraseSettings) -> None:
    audit = workspace.output("audit").folder
    stored = DECISIONS.empty_table().to_pandas()
    if DECISIONS_FILE in published_files(audit):
        stored = decisions_in(database, audit, SourceSettings())
    corpus = Corpus(workspace.output("ingest").folder)
    load_traces(database, corpus, journal.applied_to(stored), settings)


def _erase_from(
    root: Location, settings: EraseSettings, misfiled: list[MisfiledNote], shared: list[Store]
) -> Summary:
    """The patients are remembered first and their notes go last, so that an interrupted run can be repeated."""
    with writing(root.uri, "ingest") if settings.confirm else dry_running(root.uri) as workspace:
        erased = ErasedPatients.read(workspace.records).adding(settings.patient, misfiled)
        output = workspace.output("ingest")
        before = read_summary(output.folder) or {}
        journal = Journal.read(root)
        with open_database(workspace.scratch, settings.memory_gb) as database:
            erased.only(settings.patient).define_macro(database)
            _load(database, workspace, journal, settings)
            after = write_remainder(database, Corpus(output.folder), output.draft)
            decisions = remaining_decisions(database)
            set_aside = set_aside_to_erase(database)
            notes_misfiled = count_misfiled(database)

        remainder = Corpus(output.draft)
        charts = {*settings.patient, *(note.patient_id for note in misfiled)}
        results = list(_results_to_withdraw(workspace, charts, remainder))
        folders = [result.folder for result in results]
        if workspace.cache.entries():
            folders.append(workspace.cache.folder)
        forgetting = [
            command
            for command in COMMANDS
            if command.can_forget and published_files(workspace.output(command.name).folder)
        ]

        if settings.confirm and settings.patient:
            erased.write(workspace.records)
        texts = remainder.distinct("text_hash")
        vectors = sum(store.keep_only(texts, settings.confirm) for store in [workspace.store(), *shared])
        if settings.confirm:
            workspace.cache.clear()
            for command in forgetting:
                command.forget(workspace, remainder)
            _withdraw(workspace, results, decisions, journal)
            for name, positions in set_aside.items():
                remove_rows(root, name, positions, workspace.new_scratch())
            _update_records(workspace.records, shared)
            output.publish(before | after)
    return {
        "notes": before["notes"] - after["notes"],
        "notes_misfiled": notes_misfiled,
        "notes_set_aside": sum(map(len, set_aside.values())),
        "vectors": vectors,
        "folders": list(map(str, folders)),
        "rewritten": [str(workspace.output(command.name).folder) for command in forgetting],
    }


def _results_to_withdraw(workspace: Workspace, charts: set[str], remainder: Corpus) -> Iterator[Output]:
    """Every result, but for a pretrained model that saw none of these charts. That one takes days to make again."""
    for command in COMMANDS:
        if not command.writes or command.can_forget or command.name == "ingest":
            continue
        output = workspace.output(command.name)
        if read_summary(output.folder) is None:
            continue
        if command.name != "pretrain" or _has_seen(output.folder / "model", charts, remainder):
            yield output


def _has_seen(model: Location, charts: set[str], remainder: Corpus) -> bool:
    """Whether a model saw one of these charts or, if there are none, any chart that the corpus lacks."""
    seen = seen_by(model)
    if charts:
        return bool(seen & hashed(charts))
    return bool(seen - hashed(remainder.patient_ids()))


def _withdraw(workspace: Workspace, results: list[Output], decisions: pd.DataFrame, journal: Journal) -> None:
    """Delete the results. Reviewers' decisions cannot be made again, so those about other patients stay."""
    audit = workspace.output("audit")
    for result in results:
        if result.folder != audit.folder:
            result.withdraw()
    if DECISIONS_FILE in published_files(audit.folder):
        write_decisions(decisions, audit.folder)
    else:
        journal.add(decisions)
    if published_files(audit.folder):
        audit.withdraw(keeping=[DECISIONS_FILE])
    journal.delete()  # only now, since its entries overrule review.csv


def _update_records(records: Records, shared: list[Store]) -> None:
    records.remember_stores(*(store.folder for store in shared))
    records.forget_stores([str(store.folder) for store in shared if store.is_new])
    for command in FOLDERS:
        records.forget_error(command)


def _undo(roots: Sequence[Location], settings: EraseSettings) -> Summary:
    """Take patients off the lists of those who were erased."""
    lists = [ErasedPatients.read(Records(root)) for root in roots]
    unknown = [patient for patient in settings.patient if not any(patient in erased for erased in lists)]
    if unknown:
        raise InputError(f"The patient {list_labels(unknown)} was not erased from this folder. Check the id.")
    if settings.confirm:
        for root in roots:
            with writing(root.uri, "ingest") as workspace:
                ErasedPatients.read(workspace.records).without(settings.patient).write(workspace.records)
    return {"confirmed": settings.confirm, "patients_undone": len(set(settings.patient))}


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if "patients_undone" in summary:
        result = f"later runs read the notes of {summary['patients_undone']:,} erased patients again."
        return f"From now on, {result}" if summary["confirmed"] else f"With --confirm, {result}"
    listed = f"{summary['notes']:,} notes and {summary['vectors']:,} stored vectors"
    if summary["notes_set_aside"]:
        listed += f", {summary['notes_set_aside']:,} notes that were set aside"
    folders = "".join(f"\n  {folder}" for folder in summary["folders"])
    listed += f", and all that longnote wrote in:{folders}" if folders else "."
    if summary["notes_misfiled"]:
        listed += f"\nOf those notes, {summary['notes_misfiled']:,} were misfiled under other patients."
    listed += "".join(f"\nTheir passages also go from {folder}." for folder in summary["rewritten"])
    if summary["confirmed"]:
        return f"Deleted {listed}"
    return f"Nothing was deleted. With --confirm, these go: {listed}"
