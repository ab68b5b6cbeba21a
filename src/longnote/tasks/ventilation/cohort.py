"""From ICU stays to the cohort, its notes and its two labels."""

from dataclasses import dataclass

from longnote.corpus.flow import Flow
from longnote.io.database import Database
from longnote.tasks.ventilation.settings import VentilationSettings


@dataclass(frozen=True)
class Rules:
    """One definition of the cohort and its two labels, as SQL conditions on the columns of `stays`."""

    too_short: tuple[str, str]  # the flow table's words, and the condition
    prolonged: str
    died: str
    excludes_transfers: bool


# A date of death has no time, so the paper's 90 days are counted between dates.
RULES = {
    "paper": Rules(
        ("Fewer than 2 days of more than 6 hours ventilated", "days_over_6_hours < 2"),
        prolonged="days_of_6_hours > 7",
        died="dod::DATE - intime::DATE <= 90",
        excludes_transfers=True,
    ),
    "released": Rules(
        (
            "Under 42 hours from first to last ventilation",
            "last_ventilated < first_ventilated + INTERVAL 42 HOUR",
        ),
        prolonged="last_ventilated >= first_ventilated + INTERVAL 162 HOUR",
        died="dod < first_ventilated + INTERVAL 92 DAY",
        excludes_transfers=False,
    ),
}

_DIAGNOSES = {
    "Neuromuscular disease": "regexp_matches(icd9_code, '^(3589|3590|3591|35801)')",
    "Head and neck cancer": "regexp_matches(icd9_code, '^14[0-9]')",
    "Extensive burns": "regexp_matches(icd9_code, '^(940|941|948[3-9])')",
    "Organ donor": "icd9_code IN (SELECT icd9_code FROM d_icd_diagnoses WHERE long_title ILIKE '%donor%')",
}

# A ventilator day is a block of 24 hours, counted from the first ventilation.
_STAYS = """
CREATE TABLE stays AS
WITH spans AS (
    SELECT icustay_id, min(starttime) AS first_ventilated, max(endtime) AS last_ventilated FROM episodes GROUP BY ALL
), blocks AS (
    SELECT icustay_id, unnest(generate_series(first_ventilated, last_ventilated, INTERVAL 24 HOUR)) AS block FROM spans
), days AS (
    SELECT icustay_id, block,
        sum(greatest(0, epoch(least(endtime, block + INTERVAL 24 HOUR)) - epoch(greatest(starttime, block)))) AS seconds
    FROM blocks JOIN episodes USING (icustay_id) GROUP BY ALL
), counted AS (
    SELECT icustay_id, count(*) FILTER (seconds > 6 * 3600) AS days_over_6_hours,
        count(*) FILTER (seconds >= 6 * 3600) AS days_of_6_hours
    FROM days GROUP BY ALL
)
SELECT *, date_sub('year', dob, intime) AS age, first_ventilated + INTERVAL 48 HOUR AS prediction_time,
    row_number() OVER (PARTITION BY hadm_id ORDER BY intime, icustay_id) = 1 AS is_first
FROM icustays LEFT JOIN patients USING (subject_id) LEFT JOIN admissions USING (hadm_id)
    LEFT JOIN spans USING (icustay_id) LEFT JOIN counted USING (icustay_id)
"""

_VENTILATED_AT_PREDICTION = """
    SELECT icustay_id FROM stays JOIN episodes USING (icustay_id) WHERE prediction_time BETWEEN starttime AND endtime
"""

NOTE_CATEGORIES = ("Nursing", "Nursing/other", "Respiratory")
_NOTES = f"""
CREATE TABLE cohort_notes AS
SELECT note_id, patient_id, encounter_id, charttime, chartdate, available_time, category, text
FROM incoming JOIN stays ON encounter_id = hadm_id AND patient_id = subject_id
WHERE reason IS NULL AND is_error IS NOT true AND NOT is_erased(note_id, patient_id, text_hash)
    AND lower(category) IN {tuple(map(str.lower, NOTE_CATEGORIES))}
    AND charttime BETWEEN first_ventilated AND prediction_time
ORDER BY patient_id, charttime, note_id
"""

# MIMIC moves the birth of anyone over 89 back by centuries.
_LABELS = """
CREATE TABLE labels AS
SELECT subject_id AS patient_id, hadm_id AS encounter_id, prediction_time,
    ({prolonged})::INTEGER AS prolonged_ventilation, coalesce({died}, false)::INTEGER AS mortality_90d,
    least(age, 90) AS age, gender AS sex,
    CASE regexp_extract(ethnicity, '^[A-Z]+') WHEN 'WHITE' THEN 'White' WHEN 'BLACK' THEN 'Black'
        WHEN 'HISPANIC' THEN 'Hispanic/Latino' WHEN 'ASIAN' THEN 'Asian' ELSE 'Other' END AS ethnicity
FROM stays ORDER BY ALL
"""


def select_stays(database: Database, settings: VentilationSettings) -> Flow:
    """Leave in the table `stays` those that meet every rule but the one on notes."""
    database.execute(_STAYS)
    counts = {
        "stays": "count(*)",
        "admissions": "count(DISTINCT hadm_id)",
        "patients": "count(DISTINCT subject_id)",
    }
    flow, rules = Flow(database, "stays", counts, "ICU stays"), RULES[settings.rules]
    flow.remove("Not the admission's first ICU stay", "NOT is_first")
    flow.remove("Under 18", "age IS NULL OR age < 18")
    flow.remove("Never ventilated", "first_ventilated IS NULL")
    flow.remove(*rules.too_short)
    for name, condition in _DIAGNOSES.items():
        flow.remove(name, f"hadm_id IN (SELECT hadm_id FROM diagnoses_icd WHERE {condition})")
    transferred, weaned = (
        "admission_location = 'TRANSFER FROM HOSP/EXTRAM'",
        f"icustay_id NOT IN ({_VENTILATED_AT_PREDICTION})",
    )
    flow.remove("Transferred from another hospital", transferred, is_on=rules.excludes_transfers)
    flow.remove("Not ventilated at 48 hours", weaned, is_on=settings.still_ventilated)
    return flow


def select_notes(flow: Flow, settings: VentilationSettings) -> None:
    """Create the tables `cohort_notes`, from the view `incoming`, and `labels`."""
    rules = RULES[settings.rules]
    flow.database.execute(_NOTES)
    flow.remove(
        "No nursing or respiratory note in 48 hours", "hadm_id NOT IN (SELECT encounter_id FROM cohort_notes)"
    )
    flow.database.execute(_LABELS.format(prolonged=rules.prolonged, died=rules.died))
