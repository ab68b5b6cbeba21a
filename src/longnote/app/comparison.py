"""Which words of an alert's note speak for each chart, and which against its filing."""

import numpy as np
import pandas as pd
from markupsafe import Markup

from longnote.app.charts import Chart
from longnote.app.marks import Places, marked, places_of
from longnote.matcher.inputs.traits import places_of_age, places_of_sex, stated_age, stated_sex
from longnote.tasks.audit.reading import Rarity
from longnote.text.words import words

_UNCOMMON_SHARE = 0.02
_YEARS_APART = 2  # from which two ages conflict
_NOTES_READ = 256  # of a chart


class Comparison:
    """An alert's note beside the chart in which it is filed, and the suggested one."""

    def __init__(self, note_id: str, filed: Chart, suggested: Chart | None, rarity: Rarity) -> None:
        self.note = filed.notes.set_index("note_id").loc[note_id]
        self.filed, self.suggested, text = filed, suggested, self.note["text"]
        self._others = _support(filed, note_id)
        rare = set(rarity.rare_among(sorted(set(words(text))), _UNCOMMON_SHARE))
        here = rare.intersection(words(" ".join(self._others["text"])))
        there = (
            rare.intersection(words(" ".join(_support(suggested, note_id)["text"]))) if suggested else set()
        )
        self._shared = {"filed": here - there, "suggested": there - here, "both": here & there}

    def marked_note(self) -> Markup:
        return marked(self.note["text"], self._shared_in(self.note["text"]) | {"conflict": self._conflicts()})

    def mark(self, text: str) -> Markup:
        """Another note of either chart."""
        return marked(text, self._shared_in(text))

    def _shared_in(self, text: str) -> dict[str, Places]:
        return {kind: places_of(shared, text) for kind, shared in self._shared.items()}

    def _conflicts(self) -> Places:
        text, registered = self.note["text"], self.filed.registered
        theirs = _identifying(self.suggested) - _identifying(self.filed) if self.suggested else set()
        places = list(places_of(theirs, text))
        if (sex := stated_sex(text)) * registered.get("sex", sum(map(stated_sex, self._others["text"]))) < 0:
            places += places_of_sex(text, sex)
        if abs(stated_age(text) - self._expected_age()) >= _YEARS_APART:
            places += places_of_age(text)
        return places

    def _expected_age(self) -> float:
        """The filed patient's age at the note's time, by the registration or else by the other notes."""
        registered, year = self.filed.registered, np.timedelta64(round(365.25 * 24), "h")
        day, others = pd.Timestamp(self.note["note_date"]), self._others
        if "birth_date" in registered and pd.notna(day):
            return (day - registered["birth_date"]) // year
        since = (
            ((day - pd.to_datetime(others["note_date"], format="ISO8601")) / year).fillna(0)
            if pd.notna(day)
            else 0
        )
        ages = (others["text"].map(stated_age).astype(float) + since).dropna()
        return registered.get("age", ages.median())


def _support(chart: Chart, note_id: str) -> pd.DataFrame:
    notes = chart.around(note_id, _NOTES_READ)
    return notes[(notes["note_id"] != note_id) & ~notes["is_error"].astype(bool)]


def _identifying(chart: Chart) -> set[str]:
    written = " ".join(chart.registered.get(name, "") for name in ("name", "given", "family", "mrn"))
    return {word for word in words(written) if len(word) > 2}
