"""Look into an output folder as someone would who doubts that a patient is gone."""

import lancedb
import pyarrow as pa
import pyarrow.parquet as pq

from longnote.io.database import open_database
from longnote.io.storage import Location, memory_folder
from longnote.tasks.audit.decisions.intake import Intake
from longnote.tasks.audit.decisions.log import DecisionLog, Entry


def found_in(out, secrets):
    """Each secret that a file holds, with the file. Compressed tables are read, in every version."""
    contents = {}
    for path in out.rglob("*"):
        if path.is_file():
            contents[path] = path.read_bytes()
        if path.suffix == ".parquet":
            contents[path] += _words_of(pq.read_table(path))
        elif path.suffix == ".lance" and path.is_dir():
            contents[path] = b"".join(map(_words_of, _versions_of(path)))
    return {
        (secret, str(path.relative_to(out)))
        for path, content in contents.items()
        for secret in secrets
        if secret.encode() in content
    }


def _versions_of(path):
    table = lancedb.connect(path.parent).open_table(path.stem)
    for version in table.list_versions():
        table.checkout(version["version"])
        yield table.to_arrow()


def _words_of(table):
    vectors = [field.name for field in table.schema if pa.types.is_fixed_size_list(field.type)]
    return str(table.drop_columns(vectors).to_pydict()).encode()


def decisions_of(out):
    """The decision and the right patient of each note under each patient, wherever they were recorded."""
    with memory_folder() as scratch, open_database(scratch) as database:
        log = Intake(Location.parse(out), database).read()
    return {entry.key: (entry.decision, entry.right_patient_id) for entry in log.standing()}


def decide(out, *said, **more):
    """Append an entry, as the review page does."""
    DecisionLog.read(Location.parse(out)).adding([Entry(*said, **more)]).save()
