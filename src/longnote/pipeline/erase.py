"""`longnote erase`: remove patients from a folder, with all that was made from their notes. It needs no Ray."""

import logging
from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc

from longnote.corpus.ingest import write_remainder
from longnote.corpus.parts import Corpus
from longnote.database import open_database
from longnote.errors import InputError, list_labels
from longnote.models.provenance import hashed, seen_by
from longnote.outputs import Summary, read_summary
from longnote.pipeline.settings import EraseSettings
from longnote.pipeline.workspace import FOLDERS, PRETRAINING_RUNS, Workspace, rehearsing, writing
from longnote.settings import PathLike
from longnote.storage import Location
from longnote.store import Store

log = logging.getLogger(__name__)


def erase(*, config: PathLike | None = None, **options: Any) -> Summary:
    """Takes the settings of `EraseSettings`. Without `confirm` it only says what it would delete."""
    settings = EraseSettings.load(config, **options)
    root = Location.parse(settings.out)
    if Corpus.open(root / FOLDERS["ingest"]) is None:
        raise InputError(
            f"{root} holds no corpus. Give the --out of an earlier command, or delete the folder."
        )
    nested = [root / name for name in PRETRAINING_RUNS if Corpus.open(root / name / FOLDERS["ingest"])]
    roots = [*nested, root]  # the root's corpus goes last, so an interrupted run can be repeated
    known = set().union(*(Corpus(folder / FOLDERS["ingest"]).patient_ids() for folder in roots))
    if unknown := sorted(set(settings.patient) - known):
        raise InputError(
            f"The corpus has no patient {list_labels(unknown)}. Check the id. If a later ingest dropped them, "
            "run this without --patient."
        )
    erased = [_erase_from(folder, settings, settings.store if folder is root else None) for folder in roots]
    return {
        "confirmed": settings.confirm,
        **{name: sum(each[name] for each in erased) for name in ("notes", "vectors")},
        "folders": [folder for each in erased for folder in each["folders"]],
    }


def _erase_from(root: Location, settings: EraseSettings, shared_store: str | None) -> Summary:
    """The corpus changes last, so an interrupted run can be repeated."""
    with writing(root.uri, "ingest") if settings.confirm else rehearsing(root.uri) as workspace:
        corpus, output = Corpus(root / FOLDERS["ingest"]), workspace.output("ingest")
        before = read_summary(corpus.folder) or {}
        with open_database(workspace.scratch, settings.memory_gb) as database:
            described = write_remainder(database, corpus, settings.patient, output.draft)
        remainder = Corpus(output.draft)
        commands = list(_tainted(workspace, remainder.patient_ids()))
        _check_store_is_named(workspace, shared_store)
        stores = {
            str(folder := workspace.store_folder(given)): Store(folder) for given in (None, shared_store)
        }.values()
        kept = pc.unique(remainder.scan(["text_hash"]).read_all()["text_hash"])
        vectors = sum(store.keep_only(kept, settings.confirm) for store in stores)
        folders = [workspace.output(command).folder for command in commands]
        folders += [root / "cache"] if (root / "cache").exists() else []
        if settings.confirm:
            (root / "cache").delete()
            for command in commands:
                workspace.output(command).withdraw()
            output.publish(before | described)
    return {
        "notes": before["notes"] - described["notes"],
        "vectors": vectors,
        "folders": list(map(str, folders)),
    }


def _tainted(workspace: Workspace, remaining: set[str]) -> Iterator[str]:
    """Every result, but for a pretrained model that saw none of those who go. That one takes days to make again."""
    for command in FOLDERS:
        output = workspace.output(command)
        if command == "ingest" or read_summary(output.folder) is None:
            continue
        if command != "pretrain" or not seen_by(output.folder / "model") <= hashed(remaining):
            yield command


def _check_store_is_named(workspace: Workspace, given: str | None) -> None:
    summaries = (read_summary(workspace.output(command).folder) or {} for command in FOLDERS)
    own = str(workspace.store_folder(None))
    used = {store for summary in summaries if (store := summary.get("settings", {}).get("store"))}
    if given is None and (others := {name for name in used if str(workspace.root.parse_nearby(name)) != own}):
        raise InputError(
            f"These notes have vectors in {', '.join(sorted(others))}. Give that as --store too."
        )
