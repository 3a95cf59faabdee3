#!/usr/bin/env bash
# Starts or stops a real Slurm on this machine's loopback, for rehearsing `aric submit`. It needs Debian's slurm-wlm
# and munge. Its config, key, sockets and state are all in FOLDER, and it runs jobs only for the user who started it.
set -euo pipefail
PATH=$PATH:/usr/sbin

fail() { echo "$0: $*" >&2; exit 1; }

[[ $# -ge 2 && $1 =~ ^(start|stop)$ && ${3:-1} =~ ^[1-4]$ ]] || fail "usage: start FOLDER [NODES, 1 to 4] | stop FOLDER"
folder=$(realpath -m -- "$2")
nodes=${3:-1}
# The processes of a job meet at the name of its first node, which must therefore resolve.
host=$(hostname -s)
names=([1]="$host" "$host"-{2..4})
# slurm.conf has no quoting, and a socket's path has at most 107 bytes.
[[ $folder =~ ^[A-Za-z0-9/._-]{1,70}$ ]] || fail "$folder must be at most 70 letters, digits, and '/._-'."
export SLURM_CONF=$folder/slurm.conf

# A stale file may hold the number of an unrelated process.
daemons() {
  local file pid
  for file in "$folder"/run/*.pid; do
    pid=$(cat "$file" 2>/dev/null) || continue
    if grep -qsF -- "$folder/" "/proc/$pid/cmdline"; then echo "$pid"; fi
  done
}

within() {
  local tries=$(($1 * 5))
  shift
  until "$@"; do
    ((--tries)) || return 1
    sleep 0.2
  done
}

no_jobs() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }
no_daemons() { [[ -z $(daemons) ]]; }
all_idle() { [[ $(sinfo --noheader --partition=main --states=idle --format=%D 2>/dev/null) == "$nodes" ]]; }

free_ports() {
  local port
  while port=$((20000 + RANDOM % 10000)); [[ -n $(ss -Htan "sport >= $port and sport <= $((port + nodes))") ]]; do :; done
  echo "$port"
}

write_config() {
  local port node
  port=$(free_ports)
  cat >"$SLURM_CONF" <<CONFIG
ClusterName=aric
SlurmctldHost=$host($address)
SlurmctldPort=$port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
# A requeued job waits until its credential has expired.
AuthInfo=socket=$folder/run/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool/%n
SlurmctldPidFile=$folder/run/slurmctld.pid
SlurmdPidFile=$folder/run/%n.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
CONFIG
  for node in $(seq "$nodes"); do
    echo "NodeName=${names[node]} NodeHostname=$host NodeAddr=$address Port=$((port + node))" \
      "CPUs=$(nproc --all) RealMemory=$(awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo) Gres=gpu:1"
  done >>"$SLURM_CONF"
  cat >>"$SLURM_CONF" <<CONFIG
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=scavenger Nodes=ALL PriorityTier=1 PreemptMode=CANCEL GraceTime=60
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
CONFIG
  # A GPU that Slurm hands out and no program finds.
  echo "Name=gpu File=/dev/null" >"$folder/gres.conf"
}

start() {
  local program node
  for program in mungekey munged slurmctld slurmd sbatch ss; do
    command -v $program >/dev/null || fail "$program is missing. On Debian: apt-get install slurm-wlm munge iproute2"
  done
  # Slurm listens on every address, or else on the one that the host's name resolves to.
  address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}') || true
  [[ $address == 127.* ]] || fail "$(hostname) resolves to '$address', so Slurm would listen beyond loopback."
  no_daemons || fail "a Slurm is already running in $folder."
  [[ -f $folder/run/munge.key || -z $(ls -A "$folder" 2>/dev/null) ]] || fail "$folder holds other files."

  mkdir -p "$folder"/{run,state,spool}
  chmod 700 "$folder/run"
  mungekey --create --force --keyfile="$folder/run/munge.key"
  write_config
  trap stop EXIT
  # Without --force, munged insists on a socket that every user can reach.
  munged --force --key-file="$folder/run/munge.key" --socket="$folder/run/munge.socket" \
    --pid-file="$folder/run/munged.pid" --seed-file="$folder/run/munged.seed" --log-file="$folder/munged.log" 2>/dev/null
  slurmctld -c -f "$SLURM_CONF"
  for node in $(seq "$nodes"); do slurmd -c -f "$SLURM_CONF" -N "${names[node]}"; done
  within 30 all_idle || fail "Slurm did not come up. Its logs are in $folder."
  trap - EXIT
  echo "export SLURM_CONF=$SLURM_CONF"
}

stop() {
  no_daemons && return
  # Jobs would outlive the daemons.
  timeout 5 scancel --user="$(id -un)" 2>/dev/null && within 40 no_jobs || true
  daemons | xargs --no-run-if-empty kill
  within 20 no_daemons || fail "these processes did not stop: $(daemons | xargs)"
}

"$1"
