"""Every use of Ray's private parts. Check this file against Ray's source before allowing a new release."""

import os
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray._private import auto_init_hook, ray_constants, utils, worker
from ray._private.node import psutil  # Ray brings its own psutil
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

_SECONDS_TO_DIE = 5
_STDERR = 2

# Set while longnote will itself disconnect, which ends all its actors. Asking Ray to end them first could
# hang, since a scheduler's SIGTERM reaches Ray's own processes too.
_will_disconnect = threading.Event()


def cpus_of_machine() -> int:
    """The CPUs that Ray would count here, which heeds a container's limit."""
    return utils.get_num_cpus()


def is_embedded() -> bool:
    """Whether this process started the Ray that it is connected to."""
    return worker.global_worker.node.is_head()


def has_launcher() -> bool:
    """Whether a launcher that can add nodes, such as KubeRay, made this cluster. A bare `ray start` sets no id."""
    return any(node.instance_id for node in worker.global_worker.gcs_client.get_all_node_info().values())


@contextmanager
def on_loopback() -> Iterator[None]:
    """Have Ray bind to loopback, and read its token from the environment anew."""
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):  # read when Ray was imported
            yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def as_guest() -> Iterator[None]:
    """Keep Ray from taking this process's SIGTERM, and from starting by itself while it is being shut down."""
    with (
        _replaced(utils, "set_sigterm_handler", lambda handler: None),
        _replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),  # it prints a native stack
        _replaced(auto_init_hook, "enable_auto_connect", False),
    ):
        _will_disconnect.set()
        try:
            yield
        finally:
            _will_disconnect.clear()


@contextmanager
def without_log_level_notice() -> Iterator[None]:
    """Around `ray.init`, whose native code announces RAY_BACKEND_LOG_LEVEL on stderr before it heeds it."""
    core_worker = ray._raylet.CoreWorker

    def connect(*arguments: Any, **options: Any) -> Any:
        with _stderr_without(b"Set ray log level"):
            return core_worker(*arguments, **options)

    with _replaced(ray._raylet, "CoreWorker", connect):
        yield


def end_processes(home: str) -> None:
    """Kill what is left of the Ray that was started with this private home.

    `ray.shutdown` knows nothing of a start that did not finish, nor of workers whose raylet died first.
    """
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while (left := _processes_at(home)) and time.monotonic() < deadline:
        for process in left:
            with suppress(psutil.Error):  # not `wait`: in a container, nobody may reap an orphan
                process.kill()
                while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                    time.sleep(0.01)


@contextmanager
def ending_interrupted_trials() -> Iterator[None]:
    """Around `Tuner.fit`, which after an interruption would leave its trials holding the cluster."""
    from ray.tune.execution.tune_controller import TuneController  # slow to import

    try:
        yield
    except (KeyboardInterrupt, SystemExit) as error:
        if not _will_disconnect.is_set() and (controller := _at_work(TuneController, error)) is not None:
            with suppress(Exception):  # it was cut off at any point
                controller._actor_manager.cleanup()
        raise


def fit_interruptibly(trainer: Any) -> None:
    """Fit a Ray Train trainer, which by itself would keep Ctrl-C for good and answer it with exit status 0."""
    controllers: list[Any] = []
    trainer._register_sigint_handler = controllers.append
    try:
        trainer.fit()
    except (KeyboardInterrupt, SystemExit):
        if controllers and not _will_disconnect.is_set():
            # A kill would not free its CPUs.
            ray.wait([controllers[0].abort.remote()], timeout=_SECONDS_TO_DIE)
        raise


@contextmanager
def _stderr_without(words: bytes) -> Iterator[None]:
    """Hold back what is written to stderr's descriptor, and then pass on the lines that lack these words."""
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(_STDERR), "wb") as terminal:
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), _STDERR)
            held.seek(0)
            terminal.writelines(line for line in held if words not in line)


def _processes_at(home: str) -> list[Any]:
    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if "ray" in " ".join(process.cmdline()) and process.environ().get("HOME") == home:
                found.append(process)
    return found


def _at_work(kind: type, error: BaseException) -> Any:
    """The object of this kind that the error cut short, or None. Ray gives no handle to it."""
    values = (
        value for frame, _ in traceback.walk_tb(error.__traceback__) for value in frame.f_locals.values()
    )
    return next((value for value in values if type(value) is kind), None)


@contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
