#!/bin/bash
# One model, or one study, over the GPUs of several nodes:
#   sbatch experiments/launch/slurm_job.sbatch train --config=rotated_mnist:irm --workdir=runs/irm
# JAX's Slurm detection takes one GPU a task, so set both counts to the GPUs of a node.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
# SIGTERM two minutes before the limit saves a checkpoint. A requeued job goes on from it.
#SBATCH --signal=TERM@120
#SBATCH --requeue
set -euo pipefail

srun jaxdgp "$@" --distributed
