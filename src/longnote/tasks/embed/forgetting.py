"""For `erase`: delete the vectors, and remember what they were made with."""

from longnote.corpus.erasure import Erasure
from longnote.encoders.earlier import EarlierVectors
from longnote.io.outputs import published_files
from longnote.io.workspace import Workspace


def forget(workspace: Workspace, erasure: Erasure) -> None:
    earlier = EarlierVectors.read(workspace.root)
    if earlier:
        earlier.keep(workspace.root)
    output = workspace.output("embed")
    if published_files(output.folder):
        output.withdraw()
