# What the tests of the fabric share. It follows the lib.bash of launcher/ or hosts/.
[[ -e $BUILD/tests/shim/libfabric.so.1 ]] || skip "this build has no libfabric"

# $LIBFABRIC names the folder of another version than the system's.
export SHIM_REAL=${LIBFABRIC:-$(pkg-config --variable=libdir libfabric)}/libfabric.so.1
[[ ! -v LIBFABRIC ]] || export LD_LIBRARY_PATH=$LIBFABRIC
unset "${!FI_@}"

# shellcheck disable=SC2034
shim=(env "LD_LIBRARY_PATH=$BUILD/tests/shim")

# passes PROVIDER plain|shim RANKS:PROGRAM...: each runs on the loopback device, in silence, so not on TCP instead.
passes() {
    local test way=(env)
    [[ $2 == plain ]] || way=(env "LD_LIBRARY_PATH=$BUILD/tests/shim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")
    for test in "${@:3}"; do
        echo "$1, $2: $test"
        exits 0 timeout $((120 * ${SCALE:-1})) "${way[@]}" "FI_PROVIDER=$1" TUTTI_TRANSPORTS=fabric TUTTI_INTERFACES=lo \
            mpiexec -n "${test%%:*}" "${test#*:}"
        has_lines 0 err || fail "there was a message"
    done
}
