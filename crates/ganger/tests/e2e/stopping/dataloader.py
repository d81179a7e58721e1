"""A trainer with a real DataLoader, which saves its work when it is told to stop."""

import signal
import sys
import threading
import time

import torch

stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
rows = torch.utils.data.TensorDataset(torch.arange(10**6))
loader = torch.utils.data.DataLoader(rows, num_workers=2, multiprocessing_context="fork")
steps_since_signal = 0
for step, _ in enumerate(loader):
    if step == 3:
        print("training")
    time.sleep(0.1)
    steps_since_signal += stop.is_set()
    # More steps than the loader has fetched ahead, so its workers must still be there.
    if steps_since_signal == 6:
        print("saved")
        sys.exit(143)
