"""Judge notes on Ray, with a saved matcher or a new one."""

import logging

from longnote.models.matcher.matcher import Filing, Matcher
from longnote.models.matcher.settings import Design
from longnote.models.matcher.verdicts import Verdicts, judge
from longnote.pipeline.matching.spread import on_ray
from longnote.schema import Indices

log = logging.getLogger(__name__)


def judge_notes(
    filing: Filing, notes: Indices, saved: Matcher | None, design: Design
) -> tuple[Matcher, Verdicts]:
    if saved is None:
        log.info("Fitting the matcher.")
        matcher, survey, known = Matcher.fit(filing, design, on_ray)
    else:
        matcher, survey, known = saved, saved.counting(filing.notes).survey(filing, design), None
    log.info(f"Comparing {len(notes):,} notes with their charts and the likeliest others.")
    return matcher, judge(survey, matcher.fusions, notes, on_ray, known)
