"""Episodes of mechanical ventilation, by the logic of mimic-code's `ventilation_durations`."""

from collections.abc import Iterable

from longnote.io.database import Database, literal

# fmt: off
_VENTILATOR_SETTINGS = (
    1, 60, 218, 221, 223, 436, 437, 444, 445, 448, 449, 450, 501, 502, 503, 505, 506, 535, 543, 639, 654,
    667, 668, 669, 670, 671, 672, 681, 682, 683, 684, 686, 1211, 1340, 1486, 1600, 1655, 2000, 3459, 5865,
    5866, 220339, 223849, 224419, 224684, 224685, 224686, 224687, 224695, 224696, 224697, 224700, 224701,
    224702, 224705, 224706, 224707, 224709, 224738, 224746, 224747, 224750, 226873, 227187,
)
# Oxygen devices, in MetaVision and in CareVue. The trailing blanks are MIMIC's.
_OXYGEN_DEVICES = {
    226732: (
        "Nasal cannula", "Face tent", "Aerosol-cool", "Trach mask ", "High flow neb", "Non-rebreather",
        "Venti mask ", "Medium conc mask ", "T-piece", "High flow nasal cannula", "Ultrasonic neb", "Vapomist",
    ),
    467: (
        "Cannula", "Nasal Cannula", "Face Tent", "Aerosol-Cool", "Trach Mask", "Hi Flow Neb", "Non-Rebreather",
        "Venti Mask", "Medium Conc Mask", "Vapotherm", "T-Piece", "Hood", "Hut", "TranstrachealCat",
        "Heated Neb", "Ultrasonic Neb",
    ),
}
# fmt: on

CHART_ITEMS = [*_VENTILATOR_SETTINGS, *_OXYGEN_DEVICES, 640, 720, 223848]


def _listed(values: Iterable[object]) -> str:
    return ", ".join(literal(value) if isinstance(value, str) else str(value) for value in values)


_VENTILATED = f"""itemid IN ({_listed(_VENTILATOR_SETTINGS)})
    OR (itemid = 720 AND value <> 'Other/Remarks')
    OR (itemid = 223848 AND value <> 'Other')
    OR (itemid = 467 AND value = 'Ventilator')"""
_OXYGEN = " OR ".join(
    f"(itemid = {item} AND value IN ({_listed(names)}))" for item, names in _OXYGEN_DEVICES.items()
)

_EPISODES = f"""
CREATE TABLE episodes AS
WITH events AS (
    SELECT icustay_id, charttime AS time, bool_or({_VENTILATED}) AS ventilated, bool_or({_OXYGEN}) AS oxygen,
        bool_or(itemid = 640 AND value IN ('Extubated', 'Self Extubation')) AS extubated
    FROM chartevents WHERE value <> '' AND error IS DISTINCT FROM 1 GROUP BY ALL
    UNION ALL
    SELECT icustay_id, starttime, false, false, true FROM procedureevents_mv
    WHERE itemid IN (227194, 225477, 225468) GROUP BY icustay_id, starttime, itemid = 225468
), marked AS (
    SELECT *, ventilated OR extubated AS on_ventilator,
        on_ventilator AND lag(extubated) OVER (
            PARTITION BY icustay_id, ventilated OR extubated ORDER BY time, ventilated DESC
        ) AS follows_extubation,
        ventilated AND time > INTERVAL 8 HOUR + lag(time) OVER (
            PARTITION BY icustay_id, ventilated ORDER BY time
        ) AS follows_gap
    FROM events WHERE icustay_id IS NOT NULL
), numbered AS (
    -- The window takes in every row of the same time, so they all join an episode that one of them begins.
    SELECT *, count(*) FILTER (follows_extubation OR follows_gap OR (oxygen AND NOT ventilated))
        OVER (PARTITION BY icustay_id ORDER BY time) AS episode
    FROM marked
)
SELECT icustay_id, min(time) AS starttime, max(time) AS endtime FROM numbered WHERE on_ventilator
GROUP BY icustay_id, episode HAVING starttime < endtime AND bool_or(ventilated)
ORDER BY ALL
"""


def find_episodes(database: Database) -> None:
    """Create the table `episodes` from `chartevents` and `procedureevents_mv`."""
    database.execute(_EPISODES)
