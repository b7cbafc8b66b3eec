# What the tests of `tutti checkpoint` on one host and on several share. It follows lib.bash.
# shellcheck disable=SC2154
# shellcheck source=tests/launcher/stuck.bash
source "$SOURCE/tests/launcher/stuck.bash"

# begin RANKS [OPTION...]: starts a job that waits for goes_on_well.
begin() {
    rm -f gate
    start mpiexec -n "$@" "$player" ring say ready await gate ring exchange 3 100000 say finished
    ranks=$1
    eventually has_lines "$ranks" out
}

goes_on_well() {
    touch gate
    finishes 0
    [[ $(grep -c finished out) == "$ranks" && ! -s err ]] || fail "the job has not gone on as before"
}

saves() { tutti checkpoint "$@" >said 2>&1 || fail "tutti checkpoint $* has failed: $(<said)"; }

# is_refused PATTERN ARGUMENT...
is_refused() {
    tutti checkpoint "${@:2}" >said 2>&1 && fail "tutti checkpoint ${*:2} has succeeded"
    has_said "$1"
}

has_said() { grep -qE -- "$1" said || fail "'$(<said)' does not match: $1"; }

# ask ARGUMENT...: in the background, as $asker. is_answered STATUS [PATTERN] waits for that.
ask() {
    : >said
    tutti checkpoint "$@" >said 2>&1 &
    asker=$!
}

is_answered() {
    wait "$asker"
    (($? == $1)) || fail "the request has not ended with status $1: $(<said)"
    has_said "${2:-}"
}

pid_of_rank() { tutti ps "$job" | awk -v rank="$1" '$1 == rank { print $3 }'; }

# wrap_criu: jobs started after this run the shell commands of the file before-dump before each dump.
wrap_criu() {
    : >before-dump
    printf '#!/bin/bash\n[[ " $* " != *" dump "* ]] || { cd %q && . ./before-dump; }\nexec %q "$@"\n' \
        "$PWD" "$(command -v criu)" >wrapped-criu
    chmod +x wrapped-criu
    export TUTTI_CRIU=$PWD/wrapped-criu
}

# stall_dumps: each dump adds its pid to the file dumping, and waits for let_dumps_run.
stall_dumps() {
    rm -f dump-gate
    : >dumping
    echo 'echo $$ >>dumping; until [[ -e dump-gate ]]; do sleep 0.02; done' >before-dump
}

let_dumps_run() { touch dump-gate; }

# contents FOLDER: the names and sums of all its files.
contents() { find "$1" -type f -exec cksum {} + | sort; }
