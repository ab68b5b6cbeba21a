"""`longnote ingest`: read notes into the corpus of an output folder."""

import logging

from longnote.corpus.staging import stage_corpus
from longnote.io.outputs import Summary, read_summary
from longnote.io.workspace import writing
from longnote.tasks.admin.settings import IngestSettings

log = logging.getLogger(__name__)


def ingest(settings: IngestSettings) -> Summary:
    """Make these notes the folder's corpus, or add them to it."""
    with writing(settings.out, "ingest") as workspace:
        corpus = stage_corpus(settings, workspace).publish()
        log.info("The corpus is in %s.", corpus.folder)
        return read_summary(corpus.folder) or {}
