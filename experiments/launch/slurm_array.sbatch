#!/bin/bash
# A study as a job array, one GPU a worker. The work folder must be on a shared file system.
#   sbatch experiments/launch/slurm_array.sbatch --config=rotated_mnist --workdir=runs/mnist
# Any contiguous range that starts at 0 or 1 will do: sbatch --array=0-20 ...
#SBATCH --array=0-6
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  jaxdgp study "$@" --shard="$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
status=$?
# 143 means saved on SIGTERM. Slurm requeues a job that was preempted, but not one out of time.
if [ "$status" -eq 143 ]; then scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"; fi
exit "$status"
