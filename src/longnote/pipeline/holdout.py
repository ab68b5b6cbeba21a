"""The test set that `pretrain` leaves out and `outcome` tests on."""

from longnote.corpus.labels import read_splits
from longnote.database import open_database
from longnote.pipeline.settings import OutcomeSettings, PretrainSettings
from longnote.pipeline.workspace import Workspace
from longnote.tasks.splits import Holdout


def load_holdout(settings: OutcomeSettings | PretrainSettings, workspace: Workspace) -> Holdout:
    if settings.splits is None:
        return Holdout(settings.test_share)
    with open_database(workspace.scratch, settings.memory_gb) as database:
        return Holdout(settings.test_share, read_splits(database, settings.splits, settings))
