#!/bin/bash
# Study 2 on two nodes. Run `make install` on a GPU node first, then: sbatch docs/study.sbatch
# A sample that has not been run under Slurm: adapt the resources and the two folders.
# When its time runs out it saves and stops. Submit it again to carry on.
#SBATCH --job-name=dcam
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

export DCAM_CACHE_DIR=$PWD/cache
# Some versions of srun do not inherit --cpus-per-task, and would give each task one core.
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  .venv/bin/dcam study2 --data=ntcir12 --out=runs/study2 --preset=paper \
  --strategy=slurm --precision=mixed_float16 --cache_gb=500
