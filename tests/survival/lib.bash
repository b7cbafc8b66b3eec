# What the tests of fault tolerance share.
# shellcheck source=tests/launcher/lib.bash
source "$SOURCE/tests/launcher/lib.bash"

# survives ARGUMENT...: a job with fault tolerance ends with status 0. If it hangs, it says what each rank waits for.
survives() { exits 0 mpiexec --with-ft ulfm --timeout 30 "$@"; }

# names_dead RANK...: mpiexec has named just these ranks, each once.
names_dead() {
    local named
    named=$(sed -nE 's/^tutti: rank ([0-9]+) on .*/\1/p' err | sort -n | paste -sd ' ')
    [[ $named == "$*" ]] || fail "the ranks that are named are '$named', not '$*'"
}
