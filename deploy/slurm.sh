#!/usr/bin/env bash
# Runs one longnote command on a Ray cluster made of this allocation. Activate longnote's environment, then:
#   sbatch deploy/slurm.sh embed /shared/notes.csv.gz --out /shared/run
#
# The nodes are taken whole because Ray ends by stopping all of this user's Ray processes on them.
# A job that is pre-empted starts again, and resumes from the store.
#SBATCH --job-name=longnote
#SBATCH --nodes=2
#SBATCH --gpus-per-node=1
#SBATCH --exclusive
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail
umask 077

# A head asks cloud metadata addresses where it runs, unless its home holds a cluster file.
quiet_home=$(mktemp -d "$HOME/.longnote-job-XXXXXX")
trap 'rm -r "$quiet_home"' EXIT
mkdir -p "$HOME/.cache"
ln -s "$HOME/.cache" "$HOME/.aws" "$quiet_home"
echo "provider: {type: local}" > "$quiet_home/ray_bootstrap_config.yaml"

RAY_AUTH_TOKEN=$(python -c "import secrets; print(secrets.token_hex(32))")
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=

address="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p):6379"
HOME=$quiet_home srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpu-bind=none \
    ray symmetric-run --address "$address" --min-nodes "$SLURM_JOB_NUM_NODES" --disable-usage-stats \
    -- env RAY_ADDRESS="$address" longnote "$@"
