#!/usr/bin/env bash
# Untested: this has never been run against Google Cloud.
#
# Creates a TPU VM unless it exists, installs this repository's last commit on each of its hosts, and starts one aric
# command on them all, which goes on after the connection ends. The VM is billed until you delete it.
#
#   launch/tpu_vm.sh NAME ZONE train --config=push_to_goal --workdir=gs://BUCKET/push
#
# ACCELERATOR and RUNTIME choose the TPU. SPOT=1 asks for one that may be pre-empted. DRY_RUN=1 only prints the steps.
set -euo pipefail

[[ $# -ge 3 ]] || { echo "usage: $0 NAME ZONE COMMAND [FLAGS]" >&2; exit 1; }
name=$1 zone=$2
shift 2
[[ -n ${DRY_RUN:-} ]] || command -v gcloud >/dev/null || { echo "$0: gcloud is not installed." >&2; exit 1; }

tpu() {
  local step=(gcloud compute tpus tpu-vm "$@" --zone="$zone")
  if [[ -n ${DRY_RUN:-} ]]; then echo "${step[*]@Q}"; else "${step[@]}"; fi
}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
git -C "$(dirname "$0")/.." archive --output="$scratch/aric.tar" HEAD

if [[ -n ${DRY_RUN:-} ]] || ! tpu describe "$name" >/dev/null 2>&1; then
  tpu create "$name" --accelerator-type="${ACCELERATOR:-v5litepod-1}" --version="${RUNTIME:-v2-alpha-tpuv5-lite}" \
    ${SPOT:+--spot}
fi
tpu scp "$scratch/aric.tar" "$name:aric.tar" --worker=all

# uv supplies the Python, which may be newer than the VM's. The lock keeps a running command's code as it is.
tpu ssh "$name" --worker=all --command='set -e
exec 9>aric.lock
flock --nonblock 9 || { echo "aric is already running here." >&2; exit 1; }
rm -rf aric-source
mkdir aric-source
tar -xf aric.tar -C aric-source
python3 -m pip install --quiet --user uv
python3 -m uv venv --quiet --allow-existing --python 3.12 aric-venv
python3 -m uv pip install --quiet --python aric-venv --reinstall-package aric \
  --constraint aric-source/requirements.txt "./aric-source[tpu]"'

tpu ssh "$name" --worker=all \
  --command="ARIC_PROCESSES=auto nohup flock --nonblock aric.lock aric-venv/bin/aric ${*@Q} >>aric.log 2>&1 </dev/null &"

echo "Follow it:  gcloud compute tpus tpu-vm ssh ${name@Q} --zone=${zone@Q} --command='tail -f aric.log'"
echo "Delete it:  gcloud compute tpus tpu-vm delete ${name@Q} --zone=${zone@Q}"
