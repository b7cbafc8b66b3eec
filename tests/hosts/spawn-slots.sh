#!/bin/bash
# Spawned jobs take free slots, whoever spawns them, and give them back; and the keys that place them.
# marks: large
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

# gets 'LINE, ...' OPTIONS STEP...
gets() {
    # shellcheck disable=SC2086
    exits 0 timeout 50 mpiexec $2 "$PROGRAMS/foreman" "${@:3}"
    [[ $(paste -sd, out) == "${1//, /,}" ]] || fail "not '$1' from: ${*:2}"
}

make_hosts 3
gets 'h1 h2, h3, head' '-host localhost:1,h1:1,h2:1,h3:1 -n 1' nest 1 1 1

# A busy machine may take longer to end the workers than the next spawn waits for them.
comes_back() { timeout 50 mpiexec -host head:1,h1:2 -n 1 "$PROGRAMS/foreman" "${@:2}" >out 2>err && [[ $(xargs <out) == "$1" ]]; }
eventually comes_back 'h1 h1 h1 h1 head' 2 end 2 1
eventually comes_back 'h1 h1 h1 head' linger 2 end 1 1

printf '%s\n' head:1 h1:2 h2:3 >slots
exits 0 timeout 50 mpiexec -f slots -n 2 "$PROGRAMS/foreman" 1 1
prints h1 h2 h2 h2

echo h2:2 >added
gets 'failed, h1, h2, h1, h2' '-host head:1 -n 1' add-host=nowhere 1 add-host=h1:2 1 add-hostfile=added 1 1 1
gets 'h1, head' '-host head:2 -n 1' host=h1:2 1 1
gets 'head h1 head, head h1, failed' '-host head:9,h1:9 -n 1' map_by=node 3 pernode=true 2 map_by=chance 1
gets 'head h1, head head' '-host head:9,h1:9 -n 1 --map-by node:inherit' 2 map_by=slot 2
seq -f 'idle%g:1' 2000 | cat <(echo head:2) - >many
gets 'head' '-f many -n 1' 1

# A process without mpiexec counts its children until it has let go of them.
alone() {
    exits 0 timeout 50 "$PROGRAMS/foreman" "${@:2}"
    [[ $(paste -sd, out) == "${1//, /,}" ]] || fail "not '$1' from: ${*:2}"
}
HYDRA_HOST_FILE=slots alone 'h1, h1 h2, h1, h2 h2' 1 2 end 1 nest 1
alone 'h1, failed, h2' host=h1:1,h2:1 1 host=nowhere 1 host=h1:1,h2:1 1

(($(nproc) > 1)) || exit 0
exits 0 mpiexec -n 2 --bind-to hwthread sh -c "grep Cpus_allowed_list /proc/self/status | cut -f2 >cpu\$TUTTI_RANK"
gets "$(<cpu1)/1, $(<cpu0)/$(nproc)" '-n 1 --bind-to hwthread' bind_to=hwthread cpu 1 cpu 1
alone "$(<cpu0)/1, $(<cpu1)/1" bind_to=hwthread cpu 1 bind_to=hwthread cpu 1
