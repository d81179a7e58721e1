#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=32

head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
read -r address _ < <(srun --nodes=1 --ntasks=1 -w "$head" hostname --ip-address)
srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 1 \
    --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" --rdzv-endpoint "$address:29500" \
    fabric_fit.py --nodes 2 --devices 1
