"""`longnote doctor`: check what an encoding run would meet on this machine or the cluster. It leaves no file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from longnote.encoders.earlier import EarlierVectors
from longnote.encoders.embedding import Embedding
from longnote.engine.encoding.checks import ready_workers
from longnote.engine.encoding.placement import encoding_workers
from longnote.engine.encoding.precision import choose_precision
from longnote.engine.hardware import Workers
from longnote.engine.on_demand import Runtime
from longnote.engine.settings import EncodingRunSettings
from longnote.errors import InputError, StartError
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import dry_running, store_of
from longnote.tasks.doctor.distributed import examine_nodes
from longnote.tasks.doctor.node import Examination, Finding
from longnote.tasks.doctor.settings import DoctorSettings


def doctor(settings: DoctorSettings) -> Summary:
    """Check the driver and then each node. `faults` in the summary counts what would stop a run."""
    of_driver: list[Finding] = []

    @contextmanager
    def checking(check: str) -> Iterator[None]:
        try:
            yield
        except (InputError, StartError) as error:
            of_driver.append(Finding(check, "fault", str(error)))

    recipe, probes, nodes, store = None, {}, {}, None
    earlier = None
    with ExitStack() as stack:
        for folder in filter(None, (settings.out, settings.store)):
            with checking("storage"):
                workspace = stack.enter_context(dry_running(folder))
                (probe := workspace.new_scratch()).write_bytes(b"")
                probes[str(workspace.root)] = probe
        with checking("storage"):
            out = Location.parse(settings.out)
            store = store_of(out, settings.store)
            earlier = EarlierVectors.read(out)
        with checking("model"):
            recipe = Embedding.of(settings, earlier=earlier).recipe
            settings = settings.for_static_model() if recipe.checkpoint.is_static else settings
        with checking("cluster"), Runtime(settings.cpus) as runtime:
            runtime.start()
            run = EncodingRunSettings.load(
                **settings.model_dump(include=set(EncodingRunSettings.model_fields))
            )
            workers = encoding_workers(run, runtime.capacity())
            precision = choose_precision(settings, store, workers.device, recipe)
            runnable = None
            with checking("workers"):
                if recipe is not None:
                    workers, runnable = ready_workers(recipe.checkpoint, precision, run), recipe
                    of_driver.append(Finding("workers", "ok", _planned(workers, precision)))
            nodes = examine_nodes(
                Examination(
                    probes, runnable, workers.device, precision, workers.cpus_each, settings, workers.per_gpu
                )
            )
    findings = {"driver": of_driver, **nodes}
    return {
        "faults": sum(finding.state == "fault" for found in findings.values() for finding in found),
        "nodes": {name: [vars(finding) for finding in found] for name, found in findings.items()},
    }


def _planned(workers: Workers, precision: str) -> str:
    each = (
        f"{workers.per_gpu} to each GPU" if workers.device == "cuda" else f"each with {workers.cpus_each} CPU"
    )
    return f"A run would encode in {precision} on {workers}, with up to {workers.expected} workers, {each}."


def describe(summary: Summary) -> str:
    """The findings in words, for the terminal."""
    lines = []
    for name, findings in summary["nodes"].items():
        lines.append("The driver" if name == "driver" else f"Node {name}")
        lines += [f"  {found['state']:<7}  {found['check']:<9}  {found['detail']}" for found in findings]
    return "\n".join(
        [
            *lines,
            "",
            "A run would fail. Each fault names its fix." if summary["faults"] else "A run would work.",
        ]
    )
