#!/bin/bash
# mpiexec --report counts calls and bytes, finds the rank that the others wait for, and fits a screen.
# shellcheck disable=SC2016
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"
profiled=$PROGRAMS/profiled

# calls NAME COUNT
calls() { [[ $(awk -v name="$1" '$1 == name { print $5 }' err) == "$2" ]] || fail "$1 is not counted $2 times"; }

# At least half of the program's nap.
long='((2[5-9]|[3-9][0-9])[0-9] ms|[0-9.]+ s)'

exits 0 mpiexec -n 2 "$profiled" messages
has_lines 0 err || fail "a report that nobody asked for"

exits 0 mpiexec --report -n 3 "$profiled" messages
has_lines 3 out || fail "the report is not on standard error alone"
shows '^tutti: report: 3 ranks on 1 host used MPI for' 'sent: 100 KiB through shared memory, 0 B by kernel copy, 0 B over TCP'
calls MPI_Send 100
calls MPI_Recv 100
calls MPI_Comm_test_inter 3
calls MPI_Finalize 3
awk '/^  (computing|in MPI) / { sub(/%.*/, ""); sum += $NF } END { exit sum < 99.8 || sum > 100.2 }' err ||
    fail "the shares do not add up"

exits 0 env TUTTI_REPORT=true mpiexec -genvnone --set transports=tcp --set interfaces=lo -n 2 "$profiled" messages
shows 'sent: 0 B through shared memory, 0 B by kernel copy, 10[0-9] KiB over TCP'

line=$(grep -n 'the line to be named' "$SOURCE/tests/launcher/programs/profiled.c" | cut -d: -f1)
exits 0 mpiexec --report -n 3 "$profiled" sleeper
shows "^  computing .* $long on rank 1$" "^  in MPI .* on rank 1 +$long on rank [02]$" \
    "^  imbalance: rank 1 on $(hostname) computes" "^  MPI_Barrier .* 6 +$long on rank [02] at profiled.c:$line$"
[[ $(grep -m1 '^  MPI_' err) == *MPI_Barrier* ]] || fail "the longest wait is not first"

# Two threads that wait side by side leave no negative time for computing.
exits 0 mpiexec --report -n 2 "$profiled" threads
calls MPI_Recv 2
shows "^  in MPI .* $long on rank 0$" '^  computing [ 0-9.a-z%]*$'

# A callback's call belongs to the outer one, and a handler that does not return stops no counting.
exits 0 mpiexec --report -n 2 "$profiled" callbacks
[[ $(awk '/^  (MPI_|others)/ { sum += $5 } END { print sum }' err) == 20 ]] || fail "not ten calls for each rank"

exits 0 mpiexec --report -n 2 sh -c '"$0" messages && "$0" messages' "$profiled"
calls MPI_Send 200
shows 'report: 2 ranks' 'sent: 200 KiB'

exits 0 mpiexec --report -n 100 "$profiled" messages
calls MPI_Topo_test 100
(($(wc -l <err) <= 24 && $(wc -L <err) <= 120)) || fail "the report is more than a screen"

refuses 0 'there is no report, since no rank has finished MPI_Finalize' mpiexec --report -n 2 true
exits 35 mpiexec --report -n 3 "$stuck" finalized
shows '^tutti: there is no report' '^tutti: deadlock'
exits 0 mpiexec --report -n 2 "$profiled" : env TUTTI_REPORT=false "$profiled"
shows 'report: 3 ranks .*; only the 2 that sent a profile are covered'
calls MPI_Finalize 2
