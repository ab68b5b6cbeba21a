"""Which words of an alert's note speak for each chart, and which against its filing."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from markupsafe import Markup
from numpy.typing import NDArray

from longnote.app.charts import Chart
from longnote.app.marks import Places, marked, places_of
from longnote.matcher.inputs.conflicts import CONFLICTS, Traits, compare_traits, registered_age
from longnote.matcher.inputs.traits import places_of_age, places_of_sex
from longnote.tasks.audit.context import RareTerms
from longnote.text.words import words

_UNCOMMON_SHARE = 0.02
_NOTES_READ = 256  # of a chart


class ChartComparison:
    """An alert's note beside the chart in which it is filed, and the suggested one."""

    def __init__(self, note_id: str, filed: Chart, suggested: Chart | None, rare_words: RareTerms) -> None:
        self.note = filed.notes.set_index("note_id").loc[note_id]
        self.filed = filed
        self.suggested = suggested
        text = self.note["text"]
        self._others = _support(filed, note_id)
        rare = set(rare_words.rare_among(sorted(set(words(text))), _UNCOMMON_SHARE))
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
        text = self.note["text"]
        theirs = _identifying(self.suggested) - _identifying(self.filed) if self.suggested else set()
        places = list(places_of(theirs, text))
        stated = Traits.of_note(text)
        outcomes = compare_traits(stated, self._expected())
        if outcomes.sex == CONFLICTS:
            places += places_of_sex(text, stated.sex)
        if outcomes.age == CONFLICTS:
            places += places_of_age(text)
        return places

    def _expected(self) -> Traits:
        """The filed patient at the note's time, by the registration or else by the other notes."""
        registered = self.filed.registered
        day, birth_day = _days([self.note["note_day"], registered.get("birth_date")])
        implied = Traits.of_chart(self._others["text"], _days(self._others["note_day"]), day)
        age = registered_age(day, birth_day, registered.get("age", implied.age))
        return Traits(registered.get("sex") or implied.sex, age)


def _days(times: Iterable[object]) -> NDArray[np.floating]:
    """Since 1970, and NaN for a missing time."""
    moments = pd.to_datetime(list(times), format="ISO8601")
    return ((moments - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)).to_numpy()


def _support(chart: Chart, note_id: str) -> pd.DataFrame:
    notes = chart.around(note_id, _NOTES_READ)
    return notes[(notes["note_id"] != note_id) & ~notes["is_error"].astype(bool)]


def _identifying(chart: Chart) -> set[str]:
    written = " ".join(chart.registered.get(name, "") for name in ("name", "mrn"))
    return {word for word in words(written) if len(word) > 2}
