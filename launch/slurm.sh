#!/usr/bin/env bash
# With Vestige on the PATH of every node: sbatch launch/slurm.sh run demo --out runs/demo
# After a time-out or a pre-emption, submit the same command again.
#SBATCH --job-name=vestige
#SBATCH --nodes=3
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --requeue
#
# Not `ray symmetric-run`: it exits 0 when Ray fails to start, waits only 30 s for nodes, hands out no token, and ends
# by stopping every Ray on the node. Slurm ends these steps itself.
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head=$(getent ahostsv4 "${nodes[0]}" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_ADDRESS="$head:$port"

# A head node that finds no such file in its home asks the cloud metadata services where it runs.
home=$(mktemp -d)
echo '{}' >"$home/ray_bootstrap_config.yaml"
user_base=$(python -c 'import site; print(site.getuserbase())')  # or `pip install --user` would be lost with HOME
srun --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" env HOME="$home" PYTHONUSERBASE="$user_base" \
    ray start --block --head --node-ip-address="$head" --port="$port" --include-dashboard=false &
for node in "${nodes[@]:1}"; do
    srun --nodes=1 --ntasks=1 --nodelist="$node" ray start --block --address="$RAY_ADDRESS" &
done

timeout 600 python - "${#nodes[@]}" <<'WAIT'
import sys, time, ray

ray.init()
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(2)
WAIT

exec vestige "$@"  # in the script's place, so that it gets the signal and gives the job its exit code
