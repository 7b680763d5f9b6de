#!/usr/bin/env bash
# Runs a command in private process, network, mount and hostname namespaces that are fit for a
# kubelet. They have no route out, and all that runs in them ends with the command.
set -euo pipefail

if [[ -z ${GUARDIAN_ISOLATED:-} ]]; then
  if ((EUID != 0)); then
    echo "A real kubelet needs root. Run this as root, name a cluster with E2E_KUBECONFIG, or use 'make test'." >&2
    exit 1
  fi
  for program in unshare ip iptables containerd ctr runc /usr/lib/cni/bridge; do
    if ! command -v "$program" >/dev/null; then
      echo "$program is missing. On Debian: apt-get install containerd runc containernetworking-plugins iptables iproute2" >&2
      exit 1
    fi
  done
  GUARDIAN_ISOLATED=1 exec unshare --pid --fork --kill-child --mount-proc --net --mount --uts "$0" "$@"
fi

echo node-1 >/proc/sys/kernel/hostname
mount --make-rshared /
for dir in /run /var/lib/cni /var/lib/kubelet /var/log/pods /var/log/containers; do
  mkdir -p "$dir"
  mount -t tmpfs tmpfs "$dir"
done

# The kubelet would change these for the whole machine, so it is shown files that already suit it.
while read -r setting value; do
  if [[ -e /proc/sys/$setting ]]; then
    echo "$value" >"/run/sysctl-${setting##*/}"
    mount --bind "/run/sysctl-${setting##*/}" "/proc/sys/$setting"
  fi
done <<'SETTINGS'
vm/overcommit_memory 1
vm/panic_on_oom 0
kernel/panic 10
kernel/panic_on_oops 1
kernel/keys/root_maxkeys 1000000
kernel/keys/root_maxbytes 25000000
SETTINGS

ip link set lo up
ip link add cni0 type bridge
# A bridge without an address of its own changes it as pods come and go, which cuts off the others.
ip link set cni0 address 02:00:00:00:00:01 up
ip address add 10.244.0.1/24 dev cni0
ip address add 10.96.0.1/32 dev cni0

# The shell stays as process 1, to reap what containers leave behind.
"$@" &
wait $!
