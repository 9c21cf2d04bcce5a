#!/bin/bash
# One model, or one study, over the GPUs of several nodes:
#   sbatch experiments/launch/slurm_job.sbatch train --config=rotated_mnist:irm --workdir=runs/irm
# JAX's Slurm detection takes one GPU a task, so set both counts to the GPUs of a node.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
# SIGTERM two minutes before the limit saves a checkpoint. A requeued job goes on from it.
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" jaxdgp "$@" --distributed
status=$?
# 143 means saved on SIGTERM. Slurm requeues a job that was preempted, but not one out of time.
if [ "$status" -eq 143 ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
