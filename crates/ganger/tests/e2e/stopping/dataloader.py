"""A trainer with a real DataLoader, which saves its work when it is told to stop."""

import signal
import sys
import threading
import time

import torch

stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
for step, _ in enumerate(torch.utils.data.DataLoader(torch.arange(10**6), num_workers=2)):
    if step == 3:
        print("training")
    time.sleep(0.2)
    if stop.is_set():
        print("saved")
        sys.exit(143)
