"""A Dask cluster of two jobs, and a job that is too large for the machine."""

import asyncio
import json
import os
from pathlib import Path

import primes
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Client

report: dict[str, object] = {}
cluster = SLURMCluster(
    cores=1,
    memory="1GB",
    queue="regular",
    account="climate",
    log_directory="logs",
    interface="lo",
    scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
)
with cluster, Client(cluster) as client:
    cluster.scale(jobs=2)
    client.wait_for_workers(2)
    report["jobs"] = sorted(client.run(os.getenv, "SLURM_JOB_ID").values())
    report["total"] = client.submit(sum, client.map(primes.count, [10, 100, 1000])).result()
    report["exception"] = str(client.submit(primes.count, -1).exception())

    try:
        asyncio.run(SLURMJob(cluster.scheduler_address, cores=64, memory="1GB").start())
    except RuntimeError as error:
        report["refusal"] = str(error)

Path("report.json").write_text(json.dumps(report))
