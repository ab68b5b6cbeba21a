"""The one rule for which notes an example may use, as SQL over the tables `examples` and `notes`."""

from collections.abc import Sequence
from typing import Any

from longnote.corpus.flow import Flow
from longnote.corpus.parts import NOTE_TIME, Corpus
from longnote.corpus.tables.values import in_categories, without_point_zero
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, scalar
from longnote.io.storage import Location

# What the rules read of a note.
NOTE_COLUMNS = ["note_id", "patient_id", "encounter_id", "charttime", "chartdate", "available_time"]

_PATIENT = "No note of the patient"
_ENCOUNTER = "No note of the encounter"
_AVAILABLE = "No note known to be available by the prediction time"
_RECENT = "No note within the look-back"
_KEY_OF_RULE = {_PATIENT: "patient_id", _ENCOUNTER: "encounter_id"}


def _rules(lookback_days: int | None) -> dict[str, str]:
    """Each narrows the notes of the one before. A comparison with an unknown time is never true."""
    # Release 0.1 stored the encounter 9001.0 as written.
    encounter = without_point_zero("notes.encounter_id")
    rules = {
        _PATIENT: "notes.patient_id = examples.patient_id",
        _ENCOUNTER: f"(examples.encounter_id IS NULL OR {encounter} = examples.encounter_id)",
        _AVAILABLE: "(prediction_time IS NULL OR available_time <= prediction_time)",
    }
    if lookback_days is not None:
        # By the time that a note describes, since an old letter that was scanned yesterday is not recent.
        rules[_RECENT] = f"{NOTE_TIME} >= prediction_time - to_days({lookback_days})"
    return rules


def examples_with_notes(lookback_days: int | None = None) -> str:
    """A join with a row for each example and each note that it may use."""
    return f"examples JOIN notes ON {' AND '.join(_rules(lookback_days).values())}"


def match_notes(
    database: Database, corpus: Corpus, categories: Sequence[str] = (), lookback_days: int | None = None
) -> Flow:
    """Create the table `notes` of those that count as part of a chart, and delete the `examples` that can use none.

    The flow counts what each rule removed. If none is left, that is refused with its likely cause.
    """
    if lookback_days is not None and not scalar(database, "SELECT count(prediction_time) FROM examples"):
        raise InputError(
            "--lookback-days counts back from each row's prediction_time, and the rows have none. "
            "Name its column with --prediction-time-column."
        )
    notes = database.from_arrow(corpus.scan([*NOTE_COLUMNS, "category", "is_error"]))
    notes.filter(f"is_error IS NOT true AND {in_categories(categories)}").create("notes")
    if categories and not scalar(database, "SELECT count(*) FROM notes"):
        raise InputError(
            f"The model reads notes of the category {list_labels(categories)}, and these have "
            f"{list_labels(corpus.categories()) or 'no category'}. Name their equivalents with --category."
        )
    _refuse_respelt_ids(database)
    counts = {"examples": "count(*)", "patients": "count(DISTINCT patient_id)"}
    flow = Flow(database, "examples", counts, "Rows")
    conditions = []
    for rule, condition in _rules(lookback_days).items():
        conditions.append(condition)
        with_notes = f"SELECT example FROM examples JOIN notes ON {' AND '.join(conditions)}"
        if not column(database, f"{with_notes} LIMIT 1"):
            raise InputError(_why_none(database, rule))
        flow.remove(rule, f"example NOT IN (SELECT DISTINCT example FROM ({with_notes}))")
    return flow


def write_used_notes(
    database: Database, corpus: Corpus, folder: Location, lookback_days: int | None = None
) -> Corpus:
    """After `match_notes`, write the notes that any example uses as a corpus of their own."""
    database.register("whole", corpus.scan())
    database.execute(f"""
        CREATE TABLE used_ids AS SELECT DISTINCT note_id FROM {examples_with_notes(lookback_days)};
        CREATE TABLE used AS FROM whole SEMI JOIN used_ids USING (note_id)
    """)
    return Corpus.write(database, "used", folder)


def example_counts(flow: list[dict[str, Any]]) -> dict[str, int]:
    """From the flow table, how many examples and patients are left, and how many have no notes to use."""
    with_notes = [step for step in flow if step["rule"] in (_AVAILABLE, _RECENT)][-1]
    names = ("examples", "patients")
    without_notes = {f"{name}_without_notes": flow[0][name] - with_notes[name] for name in names}
    return {name: flow[-1][name] for name in names} | without_notes


def _refuse_respelt_ids(database: Database) -> None:
    """A spreadsheet drops the zeros of 007 and leaves 107 alone, so only some of the rows would lose their notes."""
    pair = database.execute("""
        WITH without_notes AS (SELECT patient_id FROM examples EXCEPT SELECT patient_id FROM notes),
            without_rows AS (SELECT patient_id FROM notes EXCEPT SELECT patient_id FROM examples)
        SELECT without_notes.patient_id, without_rows.patient_id FROM without_notes JOIN without_rows
        ON ltrim(lower(without_notes.patient_id), '0') = ltrim(lower(without_rows.patient_id), '0')
        ORDER BY ALL LIMIT 1
    """).fetchone()
    if pair:
        raise InputError(
            f"A row finds no note by its patient_id. The rows have ids such as {list_labels(pair[:1])}, "
            f"and the notes have {list_labels(pair[1:])}. Write them alike."
        )


def _why_none(database: Database, rule: str) -> str:
    if rule == _RECENT:
        return (
            "No row has a note within --lookback-days of its prediction_time. Check the times, or raise it."
        )
    if rule == _AVAILABLE:
        undated = scalar(database, "SELECT count(*) FROM notes WHERE available_time IS NULL")
        return (
            f"No note is known to be available by its row's prediction_time; {undated:,} notes have no time. "
            "Check the times, name their column with --charttime-column, or give --prediction-time-column none."
        )
    key = _KEY_OF_RULE[rule]
    some_ids = f"SELECT DISTINCT {key} FROM query_table(?) WHERE {key} IS NOT NULL ORDER BY ALL LIMIT 3"
    own = column(database, some_ids, "examples")
    theirs = column(database, some_ids, "notes")
    advice = "Ids must be written alike: 007 is not 7."
    if not theirs:
        advice = "Name the notes' column with --encounter-id-column, or give --encounter-id-column none."
    return (
        f"No row matches a note by its {key}. The rows have ids such as {list_labels(own)}, "
        f"and the notes have {list_labels(theirs) or 'none'}. {advice}"
    )
