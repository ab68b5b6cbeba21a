"""The stores outside a folder that `erase` must reach."""

from longnote.commands import FOLDERS
from longnote.corpus.parts import Corpus
from longnote.errors import InputError
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.io.store import Store
from longnote.tasks.admin.settings import EraseSettings


def shared_stores(root: Location, settings: EraseSettings) -> list[Store]:
    """Each must be named, since other corpora that share it lose their vectors there."""
    used = Records(root).stores()
    folders = [Location.parse(name) for name in settings.store or () if name]
    given = {str(folder): Store(folder) for folder in folders}
    given.pop(str(root / "store"), None)

    new_places = [name for name in given if name not in used]
    for name in new_places:
        if not given[name].holds_any(Corpus(root / FOLDERS["ingest"]).distinct("text_hash")):
            raise InputError(
                f"{name} is not a store that holds vectors of these notes. Check --store. Apart from its own, "
                f"this folder has used {', '.join(used) or 'no store'}."
            )
    missing = [name for name in used if name not in given]
    if missing:
        raise InputError(f"These notes have vectors in {', '.join(missing)}. Give that as --store too.")
    gone = [name for name in used if given[name].is_new]
    if len(gone) > len(new_places) and not settings.store_is_deleted:
        raise InputError(
            f"There is no store at {', '.join(gone)}, where these notes had vectors. If it was moved, give its "
            "new place as --store too. If it was deleted, give --store-is-deleted."
        )
    return list(given.values())
