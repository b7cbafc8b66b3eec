#!/bin/bash
# A host that cannot start its ranks is named, with the cause and the way out, and the job ends everywhere.
# marks: large
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 2

# refused HOST PATTERN...: a job on h1 and that host fails with this message.
refused() {
    fails mpiexec -host "h1,$1" -n 2 "${program[@]}"
    mentions "^tutti: .*$1" "${@:2}"
    eventually nothing_runs
}

program=("$player" await never)
refused nowhere 'resolve|unknown|not known'

on h2 mount --bind /dev/null "$HOME/.ssh/authorized_keys"
refused h2 'Permission denied' 'ssh-copy-id|authorized_keys'
on h2 umount "$HOME/.ssh/authorized_keys"

sed -i 's/^\*/*,!h2/' "$HOME/.ssh/known_hosts"
refused h2 'host key' 'ssh-keyscan|known_hosts|ssh h2'
sed -i 's/,!h2//' "$HOME/.ssh/known_hosts"

on h2 mount -t tmpfs none "$tree/bin"
refused h2 "$tree/bin" install
on h2 umount "$tree/bin"

# Another version, made by changing the digits of this one's number.
version=$(mpiexec --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | head -n 1)
other=$(tr 0-9 1-90 <<<"$version")
launcher=$(realpath "$tree/bin/mpiexec")
LC_ALL=C sed "s/${version//./\\.}/$other/g" "$launcher" >changed
chmod +x changed
on h2 mount --bind "$PWD/changed" "$launcher"
refused h2 "$version" "$other"
on h2 umount "$launcher"

mkdir -p local/work
ln -s "$player" local/player
on h2 mount -t tmpfs none "$PWD/local"
program=(local/player await never)
refused h2 local/player
program=(-wdir local/work "$player" await never)
refused h2 local/work

program=("$player" await never)

# An sshd that takes one login at a time, and has one under way.
sed 's/^MaxStartups .*/MaxStartups 1/' /etc/ssh/sshd_config >one-login
start_second_sshd h2 2222 -f "$PWD/one-login"
{ exec 3<>/dev/tcp/h2/2222 && read -r <&3; } || fail "that sshd does not greet"
fails mpiexec --set remote_command='ssh -p 2222' -host h2 "${program[@]}"
mentions '^tutti: .*h2' MaxStartups
exec 3>&-

on h2 nft 'add table inet tests; add chain inet tests input { type filter hook input priority 0; }' \
    '; add rule inet tests input tcp dport 22 reject with tcp reset'
refused h2 refused
unplug h2
refused h2 'no route|timed out|unreachable|answer'
