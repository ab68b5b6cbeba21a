"""`longnote erase`: remove patients from a folder, with all that was made from their notes. It needs no Ray."""

from collections.abc import Sequence

from longnote.commands import COMMANDS, FOLDERS, Command
from longnote.corpus.erased import ErasedPatients, FormerPatients, MisfiledNote
from longnote.corpus.erasure import Erasure
from longnote.corpus.ingest.writing import write_remainder
from longnote.corpus.parts import Corpus
from longnote.corpus.set_aside import remove_rows
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, open_database
from longnote.io.outputs import Summary, published_files, read_summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.io.store import Store
from longnote.io.workspace import Workspace, dry_running, writing
from longnote.tasks.admin.settings import EraseSettings
from longnote.tasks.admin.shared_stores import shared_stores
from longnote.tasks.admin.traces import (
    count_misfiled,
    known_notes,
    known_patients,
    load_traces,
    misfiled_notes,
    set_aside_to_erase,
)

_COUNTS = ("notes", "notes_misfiled", "notes_set_aside", "vectors")
_LISTS = ("folders", "rewritten")


def erase(settings: EraseSettings) -> Summary:
    """Remove patients' notes, vectors and results. Without `confirm` it only says what it would delete."""
    root = Location.parse(settings.out)
    if not _has_corpus(root):
        raise InputError(
            f"{root} holds no corpus. Give the --out of an earlier command, or delete the folder."
        )
    nested = [root / name for command in COMMANDS for name in command.nests if _has_corpus(root / name)]
    if settings.undo:
        return _undo([*nested, root], settings)

    misfiled = _find_patients([*nested, root], settings)
    shared = shared_stores(root, settings)
    # The root goes last: its claims tell which notes are misfiled, should this run have to be repeated.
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
            _load(database, workspace, settings)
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


def _load(database: Database, workspace: Workspace, settings: EraseSettings) -> None:
    hooks = filter(None, (command.erase_hook("claims") for command in COMMANDS))
    claims = [claim for hook in hooks for claim in hook(workspace, database)]
    load_traces(database, Corpus(workspace.output("ingest").folder), claims, settings)


def _erase_from(
    root: Location, settings: EraseSettings, misfiled: list[MisfiledNote], shared: list[Store]
) -> Summary:
    """The patients are remembered first and their notes go last, so that an interrupted run can be repeated."""
    with writing(root.uri, "ingest") if settings.confirm else dry_running(root.uri) as workspace:
        erased = ErasedPatients.read(workspace.records).adding(settings.patient, misfiled)
        output = workspace.output("ingest")
        before = read_summary(output.folder) or {}
        erasure = Erasure(
            patient_ids=tuple(settings.patient),
            charts={*settings.patient, *(note.patient_id for note in misfiled)},
            erased=erased.only(settings.patient),
            remainder=Corpus(output.draft),
        )
        with open_database(workspace.scratch, settings.memory_gb) as database:
            erasure.erased.define_macro(database)
            _load(database, workspace, settings)
            after = write_remainder(database, Corpus(output.folder), output.draft)
            set_aside = set_aside_to_erase(database)
            notes_misfiled = count_misfiled(database)

        going, rewritten = _results(workspace, erasure)
        folders = [workspace.output(command.name).folder for command in going]
        if workspace.cache.entries():
            folders.append(workspace.cache.folder)

        if settings.confirm and settings.patient:
            erased.write(workspace.records)
        texts = erasure.remainder.distinct("text_hash")
        vectors = sum(store.keep_only(texts, settings.confirm) for store in [workspace.store(), *shared])
        if settings.confirm:
            _forget(workspace, erasure, going)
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
        "rewritten": [str(workspace.output(command.name).folder) for command in rewritten],
    }


def _results(workspace: Workspace, erasure: Erasure) -> tuple[list[Command], list[Command]]:
    """The commands whose results go, and those whose results stay but are rewritten."""
    going = []
    rewritten = []
    for command in COMMANDS:
        if not command.writes or command.name == "ingest":
            continue
        folder = workspace.output(command.name).folder
        stays = command.erase_hook("result_stays")
        if published_files(folder) and stays and stays(workspace, erasure):
            if command.erase_hook("forget"):
                rewritten.append(command)
        elif read_summary(folder) is not None:
            going.append(command)
    return going, rewritten


def _forget(workspace: Workspace, erasure: Erasure, going: list[Command]) -> None:
    workspace.cache.clear()
    for command in COMMANDS:
        forget = command.erase_hook("forget")
        if forget:
            forget(workspace, erasure)
        elif command in going:
            workspace.output(command.name).withdraw()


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
    if summary["rewritten"] and any(folder.endswith("/adapt") for folder in summary["folders"]):
        listed += "\nIf the index uses the adapted model, searching it then needs `adapt` and `index` to be run again."
    if summary["confirmed"]:
        return f"Deleted {listed}"
    return f"Nothing was deleted. With --confirm, these go: {listed}"
