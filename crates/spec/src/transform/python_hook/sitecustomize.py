"""Makes JAX and XGBoost form the group that Ganger's variables describe.

Neither library reads its rank from the environment. Python imports this module when it starts,
and it does nothing until the program imports one of them.
"""

import functools
import importlib.machinery
import importlib.util
import os
import socket
import sys
import time
import warnings

# Set in a process that has joined, so that the helpers which it starts do not take its place.
JOINED = "GANGER_JOINED"
ALONE = (
    "this worker process computes outside its job's group of ranks; "
    "if it trains, call jax.distributed.initialize() in it first"
)
# How long a rank waits for the first one, which may be slower to load its data.
PATIENCE_SECONDS = 600
# XGBoost pauses two seconds longer after each try, so this many take about as long.
TRACKER_TRIES = 25

# Importing `typing` would slow the start of every Python in the task.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def is_worker_process() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())


def adapt_jax(jax: "Any") -> None:
    """`initialize()` needs no arguments, and a program that never calls it joins all the same."""
    bridge: Any = sys.modules["jax._src.xla_bridge"]
    plain_initialize, plain_backends = jax.distributed.initialize, bridge.backends

    @functools.wraps(plain_initialize)
    def initialize(
        coordinator_address: "str | None" = None,
        num_processes: "int | None" = None,
        process_id: "int | None" = None,
        *rest: "Any",
        **named: "Any",
    ) -> None:
        os.environ[JOINED] = "1"
        if coordinator_address is None:
            coordinator_address = os.environ["JAX_COORDINATOR_ADDRESS"]
        if num_processes is None:
            num_processes = int(os.environ["JAX_NUM_PROCESSES"])
        if process_id is None:
            process_id = int(os.environ["JAX_PROCESS_ID"])
        plain_initialize(coordinator_address, num_processes, process_id, *rest, **named)

    def backends() -> "Any":
        has_joined = sys.modules["jax._src.distributed"].global_state.client is not None
        if not has_joined and JOINED not in os.environ:
            if is_worker_process():
                # It may be the trainer, or one of many that load its data.
                warnings.warn(ALONE, stacklevel=1)
            else:
                initialize()
        return plain_backends()

    jax.distributed.initialize, bridge.backends = initialize, backends


def adapt_xgboost(xgboost: "Any") -> None:
    """A communicator needs no arguments and no tracker, and training outside one is refused."""
    collective = xgboost.collective
    plain_init, plain_finalize = collective.init, collective.finalize
    port = int(os.environ["DMLC_TRACKER_PORT"])
    rank, size = int(os.environ["DMLC_TASK_ID"]), int(os.environ["DMLC_NUM_WORKER"])
    trackers = []

    def init(**args: "Any") -> None:
        os.environ[JOINED] = "1"
        is_ours = int(args.get("dmlc_tracker_port") or port) == port
        if is_ours and args.get("dmlc_communicator", "rabit") == "rabit":
            address = resolve(os.environ["DMLC_TRACKER_URI"])
            if rank == 0 and is_free(address, port):
                tracker = xgboost.RabitTracker(
                    n_workers=size, host_ip=address, port=port, sortby="task"
                )
                tracker.start()
                trackers.append(tracker)
            args.setdefault("dmlc_tracker_uri", address)
            args.setdefault("dmlc_tracker_port", port)
            # The tracker sorts these as text.
            args.setdefault("dmlc_task_id", str(rank).zfill(len(str(size))))
            args.setdefault("dmlc_retry", TRACKER_TRIES)
        plain_init(**args)

    def finalize() -> None:
        plain_finalize()
        # After an error the other ranks may never come to their end.
        while trackers and sys.exc_info()[0] is None:
            trackers.pop().wait_for()

    def only_in_group(step: "Callable[..., Any]") -> "Callable[..., Any]":
        @functools.wraps(step)
        def checked(*args: "Any", **named: "Any") -> "Any":
            if JOINED not in os.environ and not collective.is_distributed():
                raise RuntimeError(
                    f"rank {rank} of {size} would train alone; load the data and train inside "
                    "`with xgboost.collective.CommunicatorContext():`"
                )
            return step(*args, **named)

        return checked

    collective.init, collective.finalize = init, finalize
    xgboost.Booster.update = only_in_group(xgboost.Booster.update)
    xgboost.Booster.boost = only_in_group(xgboost.Booster.boost)


def resolve(host: str) -> str:
    """On a cluster, a pod's name is unknown until the pod has started."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return socket.gethostbyname(host)
        except socket.gaierror:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def is_free(address: str, port: int) -> bool:
    """It is not if the program has started a tracker of its own."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((address, port))
        except OSError:
            return False
    return True


class AfterImport:
    """A finder that calls `adapt` with a package once that has been imported."""

    def __init__(self, package: str, adapt: "Callable[[Any], None]") -> None:
        self.package, self.adapt = package, adapt

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != self.package:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, AfterImport))
        spec: Any = next(filter(None, (it.find_spec(name, path, target) for it in others)), None)
        if spec is not None and spec.loader is not None:
            plain_exec = spec.loader.exec_module

            def exec_module(module: "Any") -> None:
                plain_exec(module)
                self.adapt(module)

            spec.loader.exec_module = exec_module
        return spec


def run_hidden_namesake() -> None:
    """This module hides any `sitecustomize` that the user or the distribution has."""
    here = os.path.dirname(__file__)
    others = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if "JAX_NUM_PROCESSES" in os.environ:
    sys.meta_path.insert(0, AfterImport("jax", adapt_jax))
if "DMLC_NUM_WORKER" in os.environ:
    sys.meta_path.insert(0, AfterImport("xgboost", adapt_xgboost))
run_hidden_namesake()
