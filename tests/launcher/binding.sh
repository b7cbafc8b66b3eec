#!/bin/bash
# Ranks get CPUs of their own while there are enough, within those that mpiexec may use.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

mapfile -t cpus < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)), sep="\n")')
((${#cpus[@]} > 1)) || skip "this takes two CPUs"
pair=(taskset -c "${cpus[0]},${cpus[1]}")
where=(awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status)
both=$("${pair[@]}" "${where[@]}")

exits 0 "${pair[@]}" mpiexec -n 2 "${where[@]}"
prints "${cpus[0]}" "${cpus[1]}"
exits 0 "${pair[@]}" mpiexec -n 1 "${where[@]}"
prints "$both"
exits 0 "${pair[@]}" mpiexec -n 3 "${where[@]}"
prints "$both" "$both" "$both"
exits 0 "${pair[@]}" mpiexec -n 2 --set bind=false "${where[@]}"
prints "$both" "$both"
exits 0 taskset -c "${cpus[1]}" mpiexec "${where[@]}"
prints "${cpus[1]}"

# gets 'CPUS OF RANK 0 ...' ARGUMENT...
printf '%s\n' '#!/bin/sh' 'echo $TUTTI_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)' >rank
chmod +x rank
gets() {
    exits 0 "${pair[@]}" mpiexec "${@:2}"
    [[ $(sort out | cut -d' ' -f2 | xargs) == "$1" ]] || fail "not '$1' from: ${*:2}"
}
first=${cpus[0]} second=${cpus[1]}
gets "$second $first" -bind-to "user:$second,$first" ./rank
gets "$second $both" -n 2 -binding "map=$second,-1" ./rank
gets "$both $first" --bind-to none ./rank : --bind-to "user:$first" ./rank
printf 'localhost:2 binding=map=%s\n' "$second" >hosts
gets "$second $second" -machinefile hosts ./rank
gets "$both" -n 1 --map-by pci:ffff:ff:ff.f --bind-to board:if-supported ./rank
refuses 1 'lacks the device' mpiexec -bind-to pci:ffff:ff:ff.f ./rank
refuses 1 'CPU 8000, which the job may not use' mpiexec -bind-to user:8000 ./rank
refuses 1 'do not fit.*overload-allowed' "${pair[@]}" mpiexec -n 3 --bind-to core:no-overload ./rank

[[ -r /proc/self/numa_maps ]] || exit 0
node=$(grep -oP 'Mems_allowed_list:\s*\K\d+' /proc/self/status)
for policy in bind interleave; do
    exits 0 mpiexec -n 1 -membind "$policy:$node" grep -q " $policy:$node " /proc/self/numa_maps
done
refuses 1 'NUMA nodes 999' mpiexec -membind bind:999 ./rank
