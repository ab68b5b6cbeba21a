"""Write the demo's files, and never over a user's own."""

import hashlib
import tempfile
from pathlib import Path

from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.recipes.demo.icu_tables import write_icu_tables
from longnote.recipes.demo.notes import write_noteevents
from longnote.recipes.demo.tables import example_tables

_DIGESTS = ".demo.json"  # of the files as they were written, so that an edited one counts as the user's
_PATIENTS_PER_MISFILE = 20


def write_demo_files(folder: Location, patients: int) -> dict[str, str]:
    """Write the files that the manual uses. Returns the true patient of each misfiled note, by note id."""
    record = folder / _DIGESTS
    earlier = record.read_json() if record.exists() else []
    with tempfile.TemporaryDirectory() as scratch:
        true_patients = _generate(Path(scratch), patients)
        files = sorted(Path(scratch).rglob("*.csv*"))
        contents = {file.relative_to(scratch).as_posix(): file.read_bytes() for file in files}
    for name in contents:
        target = folder / name
        if target.exists() and not (target.is_file() and _digest(target.read_bytes()) in earlier):
            raise InputError(f"The demo did not write {target}, and would replace it. Give it another --out.")
    record.write_json(sorted({*earlier, *map(_digest, contents.values())}))
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return true_patients


def _generate(folder: Path, patients: int) -> dict[str, str]:
    misfiles = patients // _PATIENTS_PER_MISFILE
    for name, table in example_tables(patients, misfiles).items():
        table.to_csv(folder / name, index=False)
    noteevents = folder / "mimic" / "NOTEEVENTS.csv.gz"
    true_patients = write_noteevents(Location.parse(noteevents), patients, misfiles=misfiles)
    write_icu_tables(noteevents)
    return true_patients


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
