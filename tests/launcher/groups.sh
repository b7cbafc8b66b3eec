#!/bin/bash
# Processes with no launcher form one world, by themselves and through a server, and end together.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/groups.bash
source "$(dirname "$0")/groups.bash"
actor=$PROGRAMS/actor player=$PROGRAMS/player
export TUTTI_GROUP_SIZE=3 TUTTI_INTERFACES=lo

leads() { grep -qx tutti-leader /proc/"$1"/task/*/comm; }

check_groups() {
    for _ in 1 2 3 4 5 6; do member "$actor"; done
    all_end 0 0 0 0 0 0
    prints {0,1,2,0,1,2}" of 3"

    member "$actor" && member TUTTI_GROUP_RANK=0 sh -c "$actor >given" && member "$actor"
    all_end 0 0 0
    [[ $(<given) == "0 of 3" ]] || fail "asked for rank 0: $(<given)"

    for _ in 1 2 3; do member TUTTI_TRANSPORTS=tcp "$player" exchange 3 50000; done
    all_end 0 0 0

    member "$actor" && member TUTTI_GROUP_SIZE=4 "$actor"
    all_end 1 1 && said 2 'disagree on its size'
    member TUTTI_GROUP_RANK=1 "$actor" && member TUTTI_GROUP_RANK=1 "$actor"
    all_end 1 1 && said 2 'rank 1 .* claimed twice'
    member "$actor" && eventually leads "${members[0]}" && member TUTTI_GROUP_TIMEOUT=1 "$actor"
    all_end 1 1 && said 2 'only 2 of the 3 .* within 1 s'

    for _ in 1 2 3; do member "$actor" 1 abort 7; done
    all_end 7 7 7 && said 3 'rank 1 .*error code 7'

    # The leader's death and another's both reach members that are outside MPI.
    for victim in 0 2; do
        member "$player" say ready await never && eventually leads "${members[0]}"
        for _ in 1 2; do member "$player" say ready await never; done
        eventually has_lines 3 out
        kill -KILL "${members[victim]}"
        all_end 1 1 137 && said 2 'has died'
    done

    # A leader that has finalized may _exit before the others need an address.
    rm -f go
    member TUTTI_GROUP_SIZE=4 TUTTI_TRANSPORTS=tcp TUTTI_GROUP_RANK=3 "$PROGRAMS/finisher" leader
    eventually leads "${members[0]}"
    for _ in 1 2 3; do member TUTTI_GROUP_SIZE=4 TUTTI_TRANSPORTS=tcp "$PROGRAMS/finisher" leader; done
    wait "${members[0]}" || fail "the leader has failed"
    members=("${members[@]:1}")
    touch go
    all_end 0 0 0

    # A leader that dies before the group is whole can be replaced.
    member "$actor" && eventually leads "${members[0]}" && member "$actor"
    kill -KILL "${members[0]}"
    eventually leads "${members[1]}"
    member "$actor" && member "$actor"
    all_end 0 0 0 137
}

check_groups
refuses 1 'needs TUTTI_GROUP_SIZE' env TUTTI_GROUP_SIZE=8193 "$actor"
refuses 1 "TUTTI_GROUP_RANK is '3'" env TUTTI_GROUP_RANK=3 "$actor"
refuses 1 'set TUTTI_GROUP too' env -u TUTTI_GROUP "$actor"
exits 0 mpiexec -n 2 "$actor"
prints {0,1}" of 2"

serve --address 127.0.0.1
check_groups
