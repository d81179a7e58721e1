#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=10
#SBATCH --mem=200G
#SBATCH --time=02:00:00

srun python fabric_fit.py --nodes 2 --devices 2
