"""For `erase`: an adapted model stays unless it saw an erased patient."""

from longnote.corpus.erasure import Erasure
from longnote.io.workspace import Workspace
from longnote.training.provenance import outlasts


def result_stays(workspace: Workspace, erasure: Erasure) -> bool:
    return outlasts(workspace.output("adapt").folder / "model", erasure)
