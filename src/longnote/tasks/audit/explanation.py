"""An alert's evidence in words. It gives ages, sexes, counts and ids, and never quotes a note."""

from collections.abc import Iterator

import numpy as np

from longnote.matcher.evidence.features import FEATURES, SIMILARITIES
from longnote.matcher.inputs.conflicts import CONFLICTS, clear_sex, compare_traits
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.registration.check import RegistrationCheck
from longnote.matcher.registration.identity import BY_BIRTH_DATE, BY_RECORD
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.tasks.audit.context import AlertContext

_SEXES = {1: "male", -1: "female", 0: ""}


def explain(
    alerts: NoteScores,
    row: int,
    context: AlertContext,
    note_table: NoteTable,
    check: RegistrationCheck | None,
) -> str:
    own, suggested = alerts.features[row]
    place = int(np.searchsorted(check.notes, alerts.notes[row])) if check else 0
    sentences = list(_against_registration(check, place)) if check else []
    if not (check and check.outcomes[place, :2].any()):
        sentences += _against_chart(context)
    is_pointed = check is not None and check.how[place] > 0 and not check.identities.is_ambiguous[place]
    sentences += _shared_text(suggested, note_table.notes_at(alerts.nearest[row, :2]), context)
    if not is_pointed:
        sentences += _suggestion(own, suggested, alerts.scores[row])
    if count := len(context.carriers):
        sentences.append(f"Its text recurs in {count} other note{'s' * (count > 1)} of this chart.")
    return " ".join(sentences)


def _against_registration(check: RegistrationCheck, row: int) -> Iterator[str]:
    if how := check.how[row]:
        pointed = check.identities.pointed[row]
        what = {BY_RECORD: "record number", BY_BIRTH_DATE: "birth date"}.get(how, "name")
        whose = (
            "other patients" if pointed[1] >= 0 else f"patient {check.registration.patient_ids[pointed[0]]}"
        )
        yield f"Gives the {what} of {whose}, and not of this one."
    sex, age, birth_date = check.outcomes[row] == CONFLICTS
    if sex or age:
        stated, own = check.stated[np.array([row])], check.own[[row]]
        years = stated.age_of(check.registration, own[:, None])[0, 0]
        registered = [_SEXES[int(check.registration.sex[own[0]])], _age(years)]
        person = _person(stated.age[0], clear_sex(stated.sex)[0])
        yield f"Says {person}; registered {', '.join(filter(None, registered))}."
    if birth_date and how != BY_BIRTH_DATE:
        yield "Gives a birth date that is not the registered one."


def _against_chart(context: AlertContext) -> Iterator[str]:
    stated = context.stated
    implied = context.implied
    sex, age = (outcome == CONFLICTS for outcome in compare_traits(stated, implied))
    if sex or age:
        note = _person(stated.age, clear_sex(stated.sex).item())
        chart = _person(implied.age if age else np.nan, implied.sex if sex else 0)
        when = " at that time" if age else ""  # they may state another age, from years before or after
        yield f"Says {note}; the chart's other notes imply {chart}{when}."


def _shared_text(suggested: np.ndarray, nearest: list[str], context: AlertContext) -> Iterator[str]:
    here, there = context.rare_words
    if suggested[FEATURES.index("copy")] > 0:
        yield f"Nearly repeats note {nearest[1]} of the suggested chart."
    elif there > max(here, 1):
        own = f", and {here or 'none'} with the nearest here" if isinstance(nearest[0], str) else ""
        yield f"Shares {there} rare words with note {nearest[1]} of the suggested chart{own}."


def _suggestion(own: np.ndarray, suggested: np.ndarray, scores: np.ndarray) -> Iterator[str]:
    if scores[1] <= scores[0]:
        yield "No other chart fits better."
    elif np.isfinite(scores[1]):
        # By a standard deviation at least.
        closer = [name for i, name in enumerate(SIMILARITIES) if suggested[i] > own[i] + 1]
        yield "The suggested chart fits better" + (f" in {', '.join(closer)}." if closer else ".")
        if scores[1] - scores[2] < 1:
            yield "Another fits about as well, so the suggestion is unsure."


def _age(years: float) -> str:
    if np.isnan(years):
        return ""
    return "not yet born" if years < 0 else f"{int(years)}"


def _person(age: float, sex: float) -> str:
    word = _SEXES[int(np.sign(sex))]
    if np.isnan(age):
        return word
    old = f"{max(round(age), 0)}-year-old" if age >= 1 else "infant"
    return f"{old} {word}".strip()
