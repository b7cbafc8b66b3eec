# What the tests of containers share: one program, built with Debian's MPICH and with its Open MPI.
# shellcheck disable=SC2154
hash bwrap mpicc.mpich mpicc.openmpi || skip "this needs bubblewrap, libmpich-dev and libopenmpi-dev"
bwrap --dev-bind / / true || skip "this user may not make namespaces"
for mpi in mpich openmpi; do
    mpicc.$mpi "$SOURCE/tests/launcher/programs/own_mpi.c" -o $mpi || fail "cannot build for $mpi"
done

# An image that has those MPIs, and not Tutti.
# shellcheck disable=SC2034
image=(bwrap --dev-bind / / --tmpfs "$tree/lib")

# is_job LIBRARY COMMAND...: it must be one job of two ranks on that library.
is_job() {
    exits 0 timeout 30 "${@:2}"
    prints "$1 "{0,1}' of 2 app 0 sharers 2'
    ! grep -q 'ld\.so' err || fail "the loader complains"
}
