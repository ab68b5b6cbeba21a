"""For `erase`: a pretrained model takes days to make again, so it stays unless it saw an erased patient."""

from longnote.corpus.erasure import Erasure
from longnote.io.workspace import Workspace
from longnote.training.provenance import hashed, seen_by


def result_stays(workspace: Workspace, erasure: Erasure) -> bool:
    seen = seen_by(workspace.output("pretrain").folder / "model")
    if erasure.charts:
        return seen.isdisjoint(hashed(erasure.charts))
    return seen <= hashed(erasure.remainder.patient_ids())
