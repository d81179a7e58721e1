"""Each rank has one number, so only gradients that all of them share lead to the mean."""

import argparse

import torch
from lightning_fabric import Fabric

parser = argparse.ArgumentParser()
parser.add_argument("--nodes", type=int, default=1)
parser.add_argument("--devices", type=int, default=2)
options = parser.parse_args()

fabric = Fabric(accelerator="cpu", strategy="ddp", num_nodes=options.nodes, devices=options.devices)
fabric.launch()
model = fabric.setup_module(torch.nn.Linear(1, 1, bias=False))
one = torch.ones(1)
for _ in range(20):
    model.zero_grad()
    fabric.backward((model(one) - 10 * fabric.global_rank).square().sum())
    with torch.no_grad():
        model.weight -= 0.25 * model.weight.grad

with open("ranks", "a") as ranks:
    ranks.write(
        f"{type(fabric.strategy.cluster_environment).__name__}: "
        f"rank {fabric.global_rank} of {fabric.world_size} "
        f"is {fabric.local_rank} on node {fabric.node_rank}, "
        f"and the mean is {model.weight.item():.0f}\n"
    )
fabric.barrier()
