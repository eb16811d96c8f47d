#!/usr/bin/env bash
#SBATCH --job-name=gpufeed
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=00:10:00

# Runs distributed.py, with this script's arguments, and a daemon on each node. Submit it from the
# top of the checkout, with gpufeed and torchrun on PATH:
#
#     sbatch examples/distributed.sbatch --checkpoint state.pt
set -euo pipefail

run_node() {
    set -euo pipefail
    # A socket is of use only on its own node, so TMPDIR must not be a shared folder.
    folder=$(mktemp --directory)
    export GPUFEED_SOCKET=$folder/socket
    # In the trainers' own step, the daemon has their GPUs and their memory limit.
    gpufeed serve --detach --device-memory 25% --host-memory 25%
    trap 'gpufeed stop; rm -r "$folder"' EXIT

    torchrun --nnodes "$SLURM_JOB_NUM_NODES" --node-rank "$SLURM_NODEID" \
        --nproc-per-node "$SLURM_GPUS_ON_NODE" \
        --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" \
        examples/distributed.py "$@"
}
export -f run_node

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
# Jobs that share a node need different ports.
export MASTER_ADDR MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}

srun --kill-on-bad-exit --cpus-per-task "$SLURM_CPUS_PER_TASK" bash -c 'run_node "$@"' bash "$@"
