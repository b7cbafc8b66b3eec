# What the tests of mpiexec --trace share.
# shellcheck disable=SC2034
traced=$PROGRAMS/traced

mpiexec --trace t.json --dry-run true 2>&1 | grep -q 'minimal build' && skip "the minimal build has no --trace"

# holds ASSERTION...: in t.json; see timeline.py.
holds() { python3 -S "$SOURCE/tests/launcher/timeline.py" t.json "$@" || fail "the timeline is wrong"; }

# traces ARGUMENT...: the job succeeds, and $all_flows then asserts as many flows as its ranks have counted.
traces() {
    exits 0 mpiexec --trace t.json "$@"
    # shellcheck disable=SC2034
    all_flows="len(flows) == $(paste -sd+ out)"
}

# shellcheck disable=SC2034
is_stuck='[each.get("unfinished") for each in calls("MPI_Sendrecv", 1)] == [None] * 10 + [True]'
