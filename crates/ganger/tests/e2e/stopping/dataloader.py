"""A trainer with a real DataLoader, which saves its work when it is told to stop."""

import os
import signal
import sys
import threading
import time

import torch

rank = int(os.environ.get("RANK", "0"))
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
rows = torch.utils.data.TensorDataset(torch.arange(10**6))
loader = torch.utils.data.DataLoader(rows, num_workers=2, multiprocessing_context="fork")
steps_since_signal = 0
for step, _ in enumerate(loader):
    if step == 3:
        print("training" if rank == 0 else "following")
    time.sleep(0.1)
    steps_since_signal += stop.is_set()
    if steps_since_signal == 1 and "RANK" in os.environ:
        torch.distributed.barrier()
        if rank > 0:
            sys.exit(143)
    # More steps than the loader has fetched ahead, so its workers must still be there.
    if steps_since_signal == 6:
        print("saved")
        sys.exit(143)
