#!/bin/bash -e
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2

mpirun ./sum > every-task
mpirun --map-by ppr:1:node ./sum > every-node
