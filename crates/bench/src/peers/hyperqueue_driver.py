"""Plays one part of HyperQueue, in the current folder.

`server SLOTS` and `worker SLOTS` run until they are killed. `array`, `jobs` and `chain` take
`COUNT PROGRAM`, and print the seconds from submit to finish.
"""

import importlib.machinery
import importlib.util
import os
import signal
import sys
import time
from types import ModuleType

# The server holds back a job that closely follows another, by about 60 ms.
REST_BETWEEN_JOBS = 0.1


class Unfinished(Exception):
    """Leaves the package's wait, which would sleep for a second before it looked again."""


def native_module() -> ModuleType:
    """Leaves out the rest of the package: the worker forks, so its size slows every task."""
    package = importlib.util.find_spec("hyperqueue")
    assert package
    spec = importlib.machinery.PathFinder.find_spec(
        "hyperqueue", package.submodule_search_locations
    )
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def serve(role: str, slots: int) -> None:
    os.mkdir(role)
    cluster = native_module().cluster_start(os.path.abspath(role))
    if role == "worker":
        # A worker comes only with a server. This link leaves that one idle.
        os.remove("worker/hq-current")
        os.symlink(os.path.realpath("server/hq-current"), "worker/hq-current")
        cluster.add_worker(slots)
    open(f"{role}/ready", "x").close()
    signal.pause()


def raise_if_unfinished(jobs: dict[int, dict[str, int]]) -> None:
    for job in jobs.values():
        if not job["completed"]:
            raise Unfinished
        if job["finished"] != job["total"]:
            sys.exit(f"not every task succeeded: {job}")


def time_job(program: str, tasks: int, chained: bool = False) -> float:
    from hyperqueue import Client, Job

    client = Client("server")
    job = Job()
    for _ in range(tasks):
        job.program([program], deps=job.tasks[-1:] if chained else ())
    description = job._build(client)
    time.sleep(REST_BETWEEN_JOBS)
    began = time.perf_counter()
    job_id = client.connection.submit_job(description)
    while True:
        try:
            client.connection.wait_for_jobs([job_id], raise_if_unfinished)
            return time.perf_counter() - began
        except Unfinished:
            # Late by a hundredth at most, without taking a core from a long run.
            time.sleep((time.perf_counter() - began) / 100)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["server" | "worker" as role, slots]:
            serve(role, int(slots))
        case ["array", count, program]:
            print(time_job(program, int(count)))
        case ["jobs", count, program]:
            print(sum(time_job(program, 1) for _ in range(int(count))))
        case ["chain", count, program]:
            print(time_job(program, int(count), chained=True))
        case _:
            sys.exit(__doc__)
