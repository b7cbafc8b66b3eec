# What the tests of fault-tolerant groups share.
# shellcheck source=tests/launcher/groups.bash
source "$SOURCE/tests/launcher/groups.bash"
export TUTTI_FAULT_TOLERANCE=1

# named RANK...: the members have named just these deaths, each once.
named() {
    local ranks
    ranks=$(sed -nE 's/^tutti: rank ([0-9]+) .* has died.*; the others go on$/\1/p' err | sort -n | paste -sd ' ')
    [[ $ranks == "$*" ]] || fail "the ranks that are named are '$ranks', not '$*'"
}

# on_hosts COUNT COMMAND...: starts two members on each of so many test hosts, dealt in turns. Rank 0 is the leader.
on_hosts() {
    local rank
    : >out && : >err
    for ((rank = 0; rank < 2 * $1; rank++)); do
        TUTTI_GROUP_SIZE=$((2 * $1)) TUTTI_GROUP_RANK=$rank on h$((rank % $1 + 1)) "${@:2}" >>out 2>>err &
        members+=($!)
        ((rank)) || eventually has_leader
    done
}

has_leader() { grep -qsx tutti-leader /proc/[0-9]*/task/*/comm; }
