"""Whether a note affirms, doubts or denies what it mentions, or says it of a possibility or a relative."""

from longnote.text.status.cues import STATUS_LANGUAGES, Status, load_cues
from longnote.text.status.mentions import statuses
from longnote.text.status.sentences import sentence_around

__all__ = ["STATUS_LANGUAGES", "Status", "load_cues", "sentence_around", "statuses"]
