"""A job that does half of its work, and then nothing until it is told that its time is up."""

import json
import os
import subprocess
import time
from pathlib import Path

import primes
import submitit

MINUTES = 10


class Counter:
    def __init__(self) -> None:
        self.counts: list[int] = []

    def __call__(self, bounds: list[int]) -> list[int]:
        restart = int(os.environ.get("SLURM_RESTART_COUNT", "0"))
        print(f"restart {restart} begins with {len(self.counts)} counts")
        for bound in bounds[len(self.counts) :]:
            if restart == 0 and len(self.counts) == len(bounds) // 2:
                Path("halfway").write_text(os.environ["SLURM_JOB_ID"])
                while True:
                    time.sleep(0.1)
            self.counts.append(primes.count(bound))
        return self.counts

    def checkpoint(self, bounds: list[int]) -> object:
        # The test lowered the limit to bring the signal forward. The next run must not get it too.
        job = f"JobId={os.environ['SLURM_JOB_ID']}"
        subprocess.run(["scontrol", "update", job, f"TimeLimit={MINUTES}"], check=True)
        return submitit.helpers.DelayedSubmission(self, bounds)


executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters(timeout_min=MINUTES, slurm_signal_delay_s=299)
job = executor.submit(Counter(), [10, 100, 1000, 10000])
# submitit takes most states for final, so it looks as often as it can for a wrong one between runs.
while not job.watcher.is_done(job.job_id, mode="force"):
    time.sleep(0.01)

report = {"state": job.state, "counts": job.result(), "log": job.stdout()}
Path("report.json").write_text(json.dumps(report))
