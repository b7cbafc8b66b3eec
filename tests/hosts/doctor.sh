#!/bin/bash
# `tutti doctor` names each broken host and pair with its remedy, and still reports on the others.
# marks: large
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/doctor.bash
source "$(dirname "$0")/../launcher/doctor.bash"

make_hosts 5
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # the probes are ended in the middle of their work

mkdir -p other/{bin,lib/tutti}
cp "$tree/bin/mpiexec" other/bin
cp "$tree"/lib/libmpi_abi.so.1 other/lib
cp -a "$tree"/lib/tutti/{doctor-probe,redirect} other/lib/tutti
on h1 mount -t tmpfs none "$tree/lib"
exits 0 tutti doctor -host head:1,h1:2 --prefix "$PWD/other" --set check=true
finds ok login ssh 'h1, for 2 ranks'
finds ok connections '1 of 1 pairs'
finds ok speed "head to h1: $speed"
version=$(tutti --version | cut -d " " -f 2)
LC_ALL=C sed -i "s/${version//./\\.}/$(tr 0-9 1-90 <<<"$version")/g" other/lib/libmpi_abi.so.1
exits 1 tutti doctor -host h1 --prefix "$PWD/other"
finds BROKEN version "install Tutti $version there" h1
exits 1 tutti doctor -host h1
finds BROKEN start 'doctor-probe.*Install all of Tutti' h1
on h1 umount "$tree/lib"

# All at once: h1 takes no connection from h3, which takes h1's; h2 refuses the key; h4 has a low limit, a quota and
# no program.
mkdir local
ln -s "$player" local/player
firewall h1 'ip saddr 192.0.2.3 tcp flags == syn reject with tcp reset' \
    'ip6 saddr 2001:db8::3 tcp flags == syn reject with tcp reset'
on h2 mount --bind /dev/null "$HOME/.ssh/authorized_keys"
on h4 prlimit --pid 1 --fsize=65536
on h4 sh -c 'mount -t tmpfs none local && mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu &&
    echo 50000 100000 >cpu.max && echo 50000 >cpu/cpu.cfs_quota_us && echo 100000 >cpu/cpu.cfs_period_us'
exits 1 tutti doctor -hostfile hosts -ppn 1 local/player
finds BROKEN start 'Permission denied.*ssh-copy-id h2' h2
finds warning limits 'ulimit -f is 64,' h4
finds BROKEN job 'ulimit -f allows 64 KiB; raise' h4
finds warning CPUs 'quota is 0.5.*raise the quota' h4
finds BROKEN program 'local/player is not there' h4
for host in h1 h3 h5; do
    finds ok speed "$speed" $host
    lacks BROKEN $host
done
finds BROKEN connections 'from h3 to h1 .*192\.0\.2\.1: Connection refused.*open that port'
lacks 'from h1|from h5|no result'
finds warning connections 'not tried for the 2 of 5 hosts'
finds ok connections '2 of 3 pairs'
finds ok speed "h1 to h5: $speed"
finds ok speed "h3 to h5: $speed"
firewall h1

# A host that fails only in a job of several.
start_second_sshd h3 5000
exits 1 tutti doctor -host h1:2,h3:1,h5:1 --set ports=5000
finds BROKEN start 'h3.*5000'
finds BROKEN ports '2 ranks on h1.*widen'
finds ok speed "h1 to h5: $speed"
eventually nothing_runs
no_probe_runs() { ! pgrep -r R,S,D -x doctor-probe; }
eventually no_probe_runs

# Not every kernel has Yama, so a library and a file play its part.
is_sanitized && exit 0 # whose runtime must be loaded first
cc -w -shared -fPIC -xc - -o yama.so <<<'#include <errno.h>
long process_vm_readv(int pid) { errno = EPERM; return pid == getpid() ? 1 : -1; }' || fail "cannot build yama.so"
on h5 sh -c 'cd /proc/sys/kernel && mount -t tmpfs none . && mkdir "$PWD/yama" && echo 2 >"$PWD/yama/ptrace_scope"'
exits 0 tutti doctor -host h5 -x "LD_PRELOAD=$PWD/yama.so"
finds warning 'kernel copy' 'ptrace_scope is 2.*sysctl kernel.yama.ptrace_scope=1'
