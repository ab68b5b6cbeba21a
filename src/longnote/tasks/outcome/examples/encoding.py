"""Encode what a method reads with the encoding job, so that only what the store lacks is computed."""

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.on_demand import Runtime
from longnote.engine.settings import EncodingRunSettings
from longnote.io.database import open_database
from longnote.io.workspace import Workspace
from longnote.tasks.outcome.examples.inputs import Inputs, corpus_to_encode, recipe_of
from longnote.tasks.outcome.examples.selection import Examples
from longnote.tasks.outcome.method_settings import MethodSettings


def encode_inputs(
    method: str,
    checkpoint: Checkpoint,
    settings: MethodSettings,
    examples: Examples,
    run: EncodingRunSettings,
    workspace: Workspace,
    runtime: Runtime | None = None,
) -> Inputs:
    """Bring the examples' vectors into the store, and return how a trial reads them."""
    with open_database(workspace.scratch, run.memory_gb) as database:
        corpus, kind = corpus_to_encode(method, settings, examples, database, workspace.new_scratch())
    job = EncodingJob.prepare(
        corpus, recipe_of(method, checkpoint, settings), run, workspace, kind, runtime=runtime
    )
    return Inputs(method, settings, job.run(corpus)[0])
