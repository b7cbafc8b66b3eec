# What the tests on several hosts share.
# shellcheck source=tests/hosts/hosts.bash
source "$(dirname "${BASH_SOURCE[0]}")/hosts.bash"
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"

# shellcheck disable=SC2034
player=$PROGRAMS/player

# mentions PATTERN...: the file err matches each of them, in any letter case.
mentions() {
    err_matches -iE "$@"
}

# fails COMMAND...: it must end by itself with a failure and one message.
fails() {
    timeout 45 "$@" >out 2>err
    local status=$?
    ((status != 0 && status != 124)) || fail "status $status from: $*"
    [[ $(grep -c '^tutti: ' err) == 1 ]] || fail "not exactly one message"
}

# Anything of a job, on any host.
# shellcheck disable=SC2009
nothing_runs() { ! ps -e -o state=,comm= | grep -qxE '[^Z] (player|mpiexec|tutti.*|ssh)'; }

agent_on() { ps -o ppid= -p "$(pids_on "$1" player | head -n 1)" | tr -d " "; }

# listeners HOST: lists the TCP ports that ranks listen on there.
listeners() { on "$1" ss -Hltn 'sport != 22' | awk '{ sub(/.*:/, "", $4); print $4 }' | sort -u; }

listens_only_on() { [[ $(listeners "$1") == "$2" ]]; }

# start_second_sshd HOST PORT [OPTION...]
start_second_sshd() {
    on "$1" "$(command -v sshd)" -p "$2" -o PidFile=none "${@:3}"
    eventually listens_only_on "$1" "$2"
}

# connections HOST: lists the peers' addresses of the ranks' TCP connections there.
connections() { on "$1" ss -Htn state established 'sport != 22 and dport != 22' | awk '{ print $4 }'; }

# outlasts_stopped_peer SECONDS: h2's rank stops for so long before the first connection, and again while it is sent
# more than its socket holds.
outlasts_stopped_peer() {
    local gate lines=0
    rm -f first second
    start mpiexec -host h1,h2 -n 2 "$player" say ready await first ring say met await second exchange 400 60000
    for gate in first second; do
        eventually has_lines $((lines += 2)) out
        pids_on h2 player >pids
        kill -STOP "$(<pids)"
        touch $gate
        sleep "$1"
        kill -CONT "$(<pids)"
    done
    finishes 0
}

tap() { python3 -S "$SOURCE/tests/hosts/tap.py" "$@"; }

# watched COMMAND...: runs it, and keeps all packets of the test hosts in the file packets.
watched() {
    rm -f packets watched
    tap watch packets watched &
    local watcher=$!
    eventually test -e packets
    "$@"
    touch watched
    wait $watcher || fail "the link could not be watched"
}

# Whether the file packets holds each, or none, of these texts.
shows() { local text && for text; do grep -qaF "$text" packets || fail "the link does not show $text"; done; }
hides() { local text && for text; do ! grep -qaF "$text" packets || fail "the link shows $text"; done; }

# launches_secrets COMMAND...: the command runs `./with-secrets mpiexec OPTION...`. The texts of the job's variables,
# input and output then start with "secret-", and are in no command line that a scheduler records.
launches_secrets() {
    cat >with-secrets <<'END'
#!/bin/sh
export SECRET=secret-value TUTTI_SERVER=tutti://secret-key
echo secret-input | "$@" sh -c 'echo secret-$((1 + TUTTI_RANK))-output $SECRET $(cat)'
END
    chmod +x with-secrets
    exits 0 "$@"
    prints 'secret-1-output secret-value secret-input' 'secret-2-output secret-value'
}
