"""An array in which three elements succeed, one raises, and one dies without a word."""

import json
import os
import time
from pathlib import Path

import primes
import submitit


def count(bound: int | None) -> int:
    if bound is None:
        os._exit(9)
    print("counting below", bound)
    return primes.count(bound)


executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters(
    timeout_min=30, mem_gb=1, slurm_partition="learn", slurm_array_parallelism=2
)
jobs = executor.map_array(count, [10, 100, 1000, -1, None])
while not all(job.watcher.is_done(job.job_id, mode="force") for job in jobs):
    time.sleep(0.1)

report = {
    "counts": [job.result() for job in jobs[:3]],
    "exception": str(jobs[3].exception()),
    "states": [job.state for job in jobs],
    "log": jobs[1].stdout(),
}
Path("report.json").write_text(json.dumps(report))
