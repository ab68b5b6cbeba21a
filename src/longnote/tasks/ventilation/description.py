"""The cohort's statistics, as in the paper's Table 1."""

import pandas as pd

from longnote.io.database import Database

_GROUPS = {
    "All": "true",
    "Prolonged ventilation": "prolonged_ventilation = 1",
    "No prolonged ventilation": "prolonged_ventilation = 0",
    "Died within 90 days": "mortality_90d = 1",
    "Survived 90 days": "mortality_90d = 0",
}

_STATISTICS = r"""
SELECT ? AS "group", count(*) AS admissions, avg(age) AS age, stddev(age) AS age_std,
    count(*) FILTER (sex = 'M') AS male,
    count(*) FILTER (ethnicity = 'White') AS white, count(*) FILTER (ethnicity = 'Black') AS black,
    count(*) FILTER (ethnicity = 'Hispanic/Latino') AS hispanic_latino, count(*) FILTER (ethnicity = 'Asian') AS asian,
    count(*) FILTER (ethnicity = 'Other') AS other,
    avg(words) AS words, stddev(words) AS words_std, avg(notes) AS notes, stddev(notes) AS notes_std
FROM labels JOIN (
    SELECT encounter_id, count(*) AS notes, sum(len(regexp_extract_all(text, '\S+'))) AS words
    FROM cohort_notes GROUP BY ALL
) USING (encounter_id)
"""


def describe_cohort(database: Database) -> pd.DataFrame:
    """The cohort's statistics, with a row for each outcome group. Words and notes are for each admission."""
    rows = [
        database.execute(f"{_STATISTICS} WHERE {members}", [name]).df() for name, members in _GROUPS.items()
    ]
    return pd.concat(rows).round(2)
