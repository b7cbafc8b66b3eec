#!/bin/bash
# mpiexec --trace pairs every message rightly, folds failed polls, and leaves a valid file however the job ends.
# shellcheck disable=SC2016
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/timeline.bash
source "$(dirname "$0")/timeline.bash"

traces -n 4 "$traced" random "${SEED:-1}"
has_lines 0 err || fail "a trace is to be silent"
holds "$all_flows" "names('process') == {f'rank {i} on $(hostname)' for i in range(4)}" \
    'len(calls("MPI_Init_thread")) == len(calls("MPI_Finalize")) == 1' \
    'calls("MPI_Bcast", 2) == [{"bytes": 20, "root": 1, "comm": "MPI_COMM_WORLD"}]' \
    'sum("error" in each for each in calls("MPI_Send")) == sum(each["peer"] == "none" for each in calls("MPI_Send")) == 1' \
    'all(each["peer"] != "any" for each in calls("MPI_Recv") + calls("MPI_Mprobe") + calls("MPI_Irecv")[:-1])' \
    'any(each["comm"] == r"a" + chr(34) + r"b\\x0a\xffé" for each in calls("MPI_Irecv"))'

traces -n 2 "$traced" threads
holds "$all_flows" 'len(tracks) == 8' 'names("thread") == {"traced", "w" + chr(34) + r"\xfe"}'

traces -n 1 "$traced" polls 50000
holds '[each["tag"] for each in calls("MPI_Iprobe")] == [1] * 3' 'len(calls("MPI_Test")) == 1' \
    '[calls("MPI_Test")[0][key] for key in ("count", "MPI_Test", "MPI_Iprobe")] == [100000, 50000, 50000]'

# Beside the other observers; a second round has the same contexts, and the first has left a message behind.
traces --check --report -n 2 "$traced" tokens 20
holds "$all_flows"
traces -n 2 sh -c '"$0" random 2 && "$0" random 3' "$traced"
holds "$all_flows" 'len(calls("MPI_Finalize")) == 2'

# The ring wraps, and is full while its agent is stopped.
traces -n 1 "$traced" floods 40000
[[ $(grep -c '"MPI_Sendrecv"' t.json) == 40000 && $(grep -c '"ph":"f"' t.json) == 40000 ]] || fail "calls are lost"

for ending in killed:137 aborts:3 deadlocks:35; do
    exits "${ending#*:}" mpiexec --trace t.json -n 2 "$traced" "${ending%:*}"
    holds "$is_stuck" 'len(flows) == 21' '[each["count"] for each in calls("MPI_Iprobe")] == [100]'
done
holds 'calls("MPI_Probe") == [{"peer": 1, "tag": 2, "comm": "MPI_COMM_WORLD", "unfinished": True}]'
start mpiexec --trace t.json -n 2 "$traced" sleeps
eventually has_lines 1 out
kill -INT "$job"
finishes 130
holds "$is_stuck"

mpiexec --with-ft ulfm --trace t.json -n 2 "$traced" killed >out 2>err
holds 'len(flows) == 21' '"error" in calls("MPI_Sendrecv", 1)[-1]'
exits 110 mpiexec --trace t.json --timeout 1 -n 2 "$traced" sleeps
[[ ! -s out ]] || holds "$is_stuck"

# A spawned job is not traced, and leaves the file to its parents.
traces -n 2 "$PROGRAMS/spawner" 1 - "$PROGRAMS/spawner" leave true
says 'spawned jobs are not traced'
holds 'len(names("process")) == 2' 'len(calls("MPI_Comm_spawn", 1)) == 1'

# Nothing is destroyed before the job has run.
echo old >t.json
refuses 127 'cannot find the program' mpiexec --trace t.json -n 1 ./missing
refuses 1 "cannot write the timeline to 'nowhere/t.json': No such file" mpiexec --trace nowhere/t.json -n 1 touch ran
refuses 1 "cannot write the timeline to '.': Is a directory" mpiexec --trace . -n 1 touch ran
cp "$traced" program
for words in '-trace -n 1' '-trace ./program' '-trace true' '--trace ./program'; do
    # shellcheck disable=SC2086
    refuses 1 'needs the name of a file for the timeline.*--trace FILE.json' mpiexec $words touch ran
done
[[ ! -e ran && $(<t.json) == old ]] || fail "a refused command has had an effect"
cmp -s "$traced" program || fail "the program has been overwritten"
refuses 0 'is empty, since no rank has started' mpiexec -trace t.json -n 2 true
holds 'not tracks'

refuses 1 "cannot write all of the timeline to '/dev/full': No space left" mpiexec --trace /dev/full "$traced" tokens 1
refuses 1 "cannot write all of the timeline to 't.json'" \
    prlimit --fsize=$((4 << 20)) mpiexec --trace t.json -n 1 "$traced" tokens 15000
is_cut_short() {
    python3 -S -c 'import json; assert len(json.load(open("t.json"))["traceEvents"]) > 10000' ||
        fail "the file that is cut short is not valid, or nearly empty"
}
is_cut_short

# The records alone fill the disk.
mkdir small
refuses 1 "timeline.*No space left" unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=8m none small &&
    trap "cp small/t.json ." EXIT && mpiexec --trace small/t.json -n 1 "$0" tokens 300000' "$traced"
is_cut_short
