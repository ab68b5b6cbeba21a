"""The filters in a page's address, which the review list and the search page share."""

from datetime import date
from typing import Any

from flask import request

from longnote.app.folder import served
from longnote.corpus.filters import FilterSettings
from longnote.errors import InputError

LABEL = "label:"  # before the name of `category` or of a kept column


def filter_arguments(*others: str) -> dict[str, Any]:
    """The filters as the address gives them, with these other arguments, for links to other pages."""
    wanted = ("since", "until", "patient", *others)
    return {
        name: value
        for name, value in request.args.items()
        if value.strip() and (name in wanted or name.startswith(LABEL))
    }


def requested_filters() -> FilterSettings:
    given = filter_arguments()
    since = _day(given.get("since"), "From")
    until = _day(given.get("until"), "To")
    if since and until and since > until:
        raise InputError("The day under From comes after the day under To. Swap them.")
    where = [f"{name.removeprefix(LABEL)}={value}" for name, value in given.items() if name.startswith(LABEL)]
    patients = served().people().called(given["patient"], in_part=True) if "patient" in given else []
    if "patient" in given and not patients:
        raise InputError("No patient here has that id, record number or name. Check the field Patient.")
    return FilterSettings.load(since=since, until=until, where=where, patient=patients)


def _day(written: str | None, field: str) -> date | None:
    try:
        return date.fromisoformat(written) if written else None
    except ValueError:
        raise InputError(f"The date under {field} is no day of the calendar. Choose it again.") from None
