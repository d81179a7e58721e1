"""Parsl's apps in a block that takes the whole node, and then a block that fails."""

import json
import time
from pathlib import Path

import parsl
import primes
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider

provider = SlurmProvider(
    partition="debug", mem_per_node=2, launcher=SrunLauncher(), cmd_timeout=300
)
executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
count = parsl.python_app(primes.count)

with parsl.load(parsl.Config(executors=[executor], strategy_period=0.2, usage_tracking=0)):
    report = {
        "counts": [future.result() for future in map(count, [10, 100, 1000])],
        "exception": str(count(-1).exception()),
        "working block": provider.status(list(provider.resources))[0].status_name,
    }

# Parsl itself asks the provider only once a minute, and no option changes that.
broken = provider.submit("echo no workers today >&2; exit 3", tasks_per_node=1)
while not (status := provider.status([broken])[0]).terminal:
    time.sleep(0.1)
report["broken block"] = status.status_name
report["its output"] = status.stderr.splitlines()[0]

Path("report.json").write_text(json.dumps(report))
