#!/bin/bash
# A study in shards of one GPU each: sbatch sweep.sbatch studies/paper_main.gin --out runs/paper
# For another number of shards, give sbatch --array=1-N. Submit it again to do what is left.
#SBATCH --job-name=cgen-sweep
#SBATCH --array=1-8
#SBATCH --ntasks=1
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --signal=TERM@300

srun cgen sweep "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
