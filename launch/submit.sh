#!/usr/bin/env bash
# Run a command on a cluster's head through Ray Jobs: launch/submit.sh run demo --store /data/store --out /data/demo
# Paths are the head's. The job outlives this script. The dashboard's address is RAY_API_SERVER_ADDRESS, or the tunnel
# that `ray dashboard launch/aws.yaml` opens.
set -euo pipefail

export RAY_AUTH_MODE=token
exec ray job submit --address="${RAY_API_SERVER_ADDRESS:-http://127.0.0.1:8265}" -- vestige "$@"
