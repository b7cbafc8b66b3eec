#!/bin/bash
# A job outlives hosts that fall silent, relays among them, and those end their own ranks. A network that parts two
# living ranks is no death, and ends the job. The jobs run side by side.
# marks: soak
# seconds: 150
# shellcheck source=tests/survival/lost-hosts.bash
source "$(dirname "$0")/lost-hosts.bash"

make_hosts 18

# h1 has been started by the root, and h3 has called it.
relays() {
    begins mpiexec --set fan_out=1 -host h1:1,h2:1,h3:2,h4:1
    meet 0 1 2 3 4
    unplug h1
    unplug h3
    sleep 15
    meet 1 4
    ends_with 1 4
    names_once h1 h3
    eventually has_no_job h{1..4}
}

finalizing() {
    begins mpiexec --set fan_out=1 -host h5:1,h6:1,h7:1
    meet 0 1 2
    touch gate
    unplug h6
    ends_with 0 2
    eventually has_no_job h{5..7}
}

fabric() {
    begins env 'FI_PROVIDER=tcp;ofi_rxm' mpiexec --set transports=shm,fabric --set fan_out=1 -host h10:1,h11:1,h12:1
    meet 0 1 2
    unplug h11
    sleep 15
    meet 0 2
    ends_with 0 2
    ! grep -q TCP err || fail 'the fabric was not used'
    eventually has_no_job h{10..12}
}

parted() {
    begins mpiexec -host h8:1,h9:1
    meet 0 1
    firewall h9 'ip saddr 192.0.2.8 meta l4proto tcp reject with tcp reset' \
        'ip6 saddr 2001:db8::8 meta l4proto tcp reject with tcp reset'
    finishes 1
    mentions 'not known to be dead'
    [[ $(grep -c among out) == 2 ]] || fail 'a living rank was taken for dead'
    eventually has_no_job h8 h9
}

# The child's mpiexec, on h13, still reaches it by ssh.
parted_from_child() {
    begins env SPAWN_ON=h14 mpiexec -host h13:1,h14:1 -n 1
    meet 0 1
    firewall h14 'meta l4proto tcp reject with tcp reset'
    finishes 1
    mentions 'of a related job' 'not known to be dead'
    [[ $(grep -c among out) == 2 ]] || fail 'a living rank was taken for dead'
    eventually has_no_job h13 h14
}

silent_child() {
    begins env SPAWN_ON=h16 mpiexec -host h15:1,h16:1 -n 1
    meet 0 1
    unplug h16
    sleep 15
    meet 0
    ends_with 0
    eventually has_no_job h15 h16
}

# A firewall drops the call to the root, at all its addresses.
unheard() {
    printf '%s\n' 'table inet tests {' 'chain input {' 'type filter hook input priority 0' \
        {'ip saddr 192.0.2.18','ip6 saddr 2001:db8::18'}' tcp flags == syn drop' '}' '}' | nft -f -
    touch gate
    exits 0 mpiexec -v --with-ft ulfm --set fan_out=1 -host h17:1,h18:1 "$PROGRAMS/outlasts_hosts" gate
    mentions 'trying h18 from here.*cannot call mpiexec on head.*timed out'
}

side_by_side relays finalizing fabric parted parted_from_child silent_child unheard
