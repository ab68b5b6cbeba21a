"""For `erase`: a pretrained model takes days to make again, so it stays unless it saw an erased patient."""

from longnote.corpus.erasure import Erasure
from longnote.io.workspace import Workspace
from longnote.training.provenance import outlasts


def result_stays(workspace: Workspace, erasure: Erasure) -> bool:
    return outlasts(workspace.output("pretrain").folder / "model", erasure)
