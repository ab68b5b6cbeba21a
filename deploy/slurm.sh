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
# Ray waits only 30 seconds for the other nodes, and starting from a shared disk can take longer.
export RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=${RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT:-300}
# torch would send one of Longformer's products to Triton, which needs a C compiler on the node.
export TORCH_DISABLE_NATIVE_JIT=1

# `ray symmetric-run` exits with 0 when Ray fails to start, so the command leaves proof that it finished.
finished=$quiet_home/finished
address="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p):6379"
# shellcheck disable=SC2016  # the inner shell expands these
HOME=$quiet_home srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpu-bind=none \
    ray symmetric-run --address "$address" --min-nodes "$SLURM_JOB_NUM_NODES" --disable-usage-stats \
    -- env RAY_ADDRESS="$address" sh -c 'longnote "$@" && touch "$0"' "$finished" "$@"
if [[ ! -e $finished ]]; then
    echo "longnote did not finish: Ray failed to start, or was interrupted. See its messages above." >&2
    exit 1
fi
