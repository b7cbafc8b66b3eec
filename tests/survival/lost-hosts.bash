# What the tests of lost hosts share. Their jobs run programs/outlasts_hosts.c.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"

# begins COMMAND...: starts the job, whose command line ends with mpiexec's options.
begins() {
    rm -f gate
    start timeout 100 "$@" --with-ft ulfm "$PROGRAMS/outlasts_hosts" gate
}

have_met() { (($(grep -c " among $*\$" out) >= $#)); }

# meet RANK...: waits until just these ranks share a communicator.
meet() { eventually have_met "$@"; }

# ends_with RANK...: the job ends well, and each line of these ranks has come once and in order.
ends_with() {
    local rank steps
    touch gate
    finishes 0
    for rank; do
        steps=$(sed -n "s/^$rank ends //p" out)
        [[ $steps ]] || fail "rank $rank has not ended"
        [[ $(sed -n "s/^$rank step //p" out) == "$(seq 0 $((steps - 1)))" ]] || fail "rank $rank has wrong output"
    done
}

ranks_on() { pids_on "$1" outlasts_hosts; }
has_no_job() { local host && for host; do [[ ! $(ranks_on "$host")$(pids_on "$host" mpiexec) ]] || return 1; done; }
parent_of() { ps -o ppid= -p "$1" | tr -d ' '; }
agent_of() { parent_of "$(ranks_on "$1" | head -n 1)"; }

# kill_host HOST...: kills all that a job has there, and its ssh sessions. The host takes logins as before.
kill_host() {
    local host pids=()
    for host; do
        mapfile -t -O ${#pids[@]} pids < <(pids_on "$host" 'mpiexec|outlasts_hosts|ssh|sshd(-session)?' |
            grep -vx "$(pgrep -P "${host_keepers[$host]}")")
    done
    kill -KILL "${pids[@]}" 2>/dev/null
}

# names_once HOST...
names_once() {
    local host
    for host; do
        [[ $(grep -cE "^tutti: .*(lost $host|agent on $host) " err) == 1 ]] || fail "the loss of $host is not named once"
    done
}

# side_by_side FUNCTION...: runs each in a folder of its own, and all must succeed.
side_by_side() {
    local name pid pids=()
    for name; do
        (mkdir "$name" && cd "$name" && "$name") &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid" || exit 1; done
}
