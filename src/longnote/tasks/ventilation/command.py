"""`longnote cohort ventilation`: from MIMIC-III's tables to episodes, notes and labels. It needs no Ray."""

import logging
from pathlib import Path

import pandas as pd

from longnote.corpus.erased import ErasedPatients
from longnote.corpus.ingest.rows import load_rows
from longnote.corpus.settings import SourceSettings
from longnote.io.copies import local_copy
from longnote.io.database import Database, open_database, scalar, write_query
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import writing
from longnote.reports.tables import to_csv
from longnote.tasks.ventilation.cohort import select_notes, select_stays
from longnote.tasks.ventilation.description import describe_cohort
from longnote.tasks.ventilation.episodes import CHART_ITEMS, find_episodes
from longnote.tasks.ventilation.settings import CohortSettings
from longnote.tasks.ventilation.tables import find_tables, is_needed, load_tables

log = logging.getLogger(__name__)

_WITHOUT_ERASED = """
DELETE FROM episodes WHERE icustay_id IN (SELECT icustay_id FROM icustays WHERE is_erased(NULL, subject_id, NULL));
DELETE FROM icustays WHERE is_erased(NULL, subject_id, NULL)
"""


def cohort(settings: CohortSettings) -> Summary:
    """Build a named cohort; there is one, "ventilation"."""
    with writing(settings.out, "cohort") as workspace:
        output = workspace.output("cohort")
        with (
            local_copy(settings.mimic_dir, workspace.scratch, lambda file: is_needed(file.name)) as tables,
            open_database(workspace.scratch, settings.memory_gb) as database,
        ):
            ErasedPatients.read(workspace.records).define_macro(database)
            counts = _write_cohort(database, tables, settings, output.draft)
        summary = workspace.publish("cohort", settings, counts)
    if summary["notes"]:
        log.info(
            f"Wrote {summary['notes']:,} notes of {summary['admissions']:,} admissions to {output.folder}."
        )
    else:
        log.warning(
            f"No notes were found for the {summary['admissions_before_notes']:,} admissions that meet the other "
            f"rules, so {output.folder} holds only the episodes and the flow table. Is NOTEEVENTS empty?"
        )
    return summary


def _write_cohort(database: Database, tables: Path, settings: CohortSettings, folder: Location) -> Summary:
    paths = find_tables(tables)
    load_tables(database, paths, CHART_ITEMS)
    find_episodes(database)
    database.execute(_WITHOUT_ERASED)
    flow = select_stays(database, settings)
    load_rows(database, [paths["noteevents"]], SourceSettings())
    select_notes(flow, settings)

    write_query(database, "FROM episodes", folder / "episodes.parquet")
    (folder / "flow.csv").write_bytes(to_csv(pd.DataFrame(flow.steps)).encode())
    if notes := scalar(database, "SELECT count(*) FROM cohort_notes"):
        write_query(database, "FROM cohort_notes", folder / "notes.parquet")
        write_query(database, "FROM labels", folder / "labels.parquet")
        (folder / "statistics.csv").write_bytes(to_csv(describe_cohort(database)).encode())
    return {
        "episodes": scalar(database, "SELECT count(*) FROM episodes"),
        "admissions_before_notes": flow.steps[-2]["admissions"],
        **{name: flow.steps[-1][name] for name in ("admissions", "patients")},
        "notes": notes,
    }
