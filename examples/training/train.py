"""Fits y = 3x on every rank's share of the data, and goes on from a checkpoint after a restart."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 60


def load(checkpoint: Path) -> torch.Tensor:
    """Returns the step and the weight, as rank 0 last saved them."""
    state: torch.Tensor = torch.load(checkpoint) if checkpoint.exists() else torch.zeros(2)
    dist.broadcast(state, src=0)
    return state


def save(checkpoint: Path, step: int, weight: float) -> None:
    """A rank that is killed halfway leaves the last whole checkpoint in place."""
    draft = checkpoint.with_suffix(".draft")
    torch.save(torch.tensor([step, weight]), draft)
    draft.replace(checkpoint)


def main() -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    checkpoint = Path(os.environ["GANGER_CHECKPOINT_DIR"], "state.pt")
    first, weight = load(checkpoint).tolist()
    print(f"rank {rank} of {ranks} starts at step {first:.0f} as process {os.getpid()}")

    x = torch.linspace(-1, 1, 30 * ranks)[rank::ranks]
    for step in range(int(first) + 1, STEPS + 1):
        gradient = (2 * (weight * x - 3 * x) * x).mean()
        dist.all_reduce(gradient)
        weight -= 0.3 * gradient.item() / ranks
        if rank == 0 and step % 10 == 0:
            save(checkpoint, step, weight)
            print(f"saved step {step}: weight {weight:.3f}")
        time.sleep(0.1)  # Stands in for real work.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
