#!/bin/bash
# The manual's commands work as written, and print what it shows.
# marks: large
# seconds: 120
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/manual.bash
source "$(dirname "$0")/manual.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/slurm.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
[[ $ABIS == *mpich*openmpi* ]] || skip "the manual is about a build with all ABIs"
make_hosts 2
start_slurm
split_manual
PATH=$tree/bin:/usr/bin:/bin # Debian's python3

# What the pages take for granted.
mkdir files
ln -s "$PROGRAMS"/* "$SOURCE"/examples{,/heat.c} "$PWD/hosts" files
mpicc -g "$SOURCE/examples/heat.c" -o files/heat || fail "the example does not compile"
mpicc "$SOURCE/examples/world.c" -o files/world || fail "the example does not compile"
for name in a.out app solver master worker; do ln -s actor files/$name; done
printf '%s\n' 'use mpi_f08' 'call MPI_Init' 'call MPI_Finalize' end >files/solver.f90

# without_numbers BLOCK FILE: in a diagnostic, lines of the source, times and pids change; elsewhere all figures do.
without_numbers() {
    if [[ $1 == */@(troubleshooting|checking)-* ]] && ! grep -q '^tutti ' "$1"; then
        sed -E 's/(\.c:|for |waited |process )[0-9]+/\1N/g' "$2"
    else
        sed -E 's/[0-9][0-9.]*( ?([nmu]?s|[KMG]?i?B)\b)?/N/g; s/ +/ /g' "$2"
    fi
}

# Each block ends what it has left running, as closing its terminal would.
run_block() { setsid --wait bash "${@:2}" -c "trap 'kill \$(jobs -p) 2>/dev/null || :' EXIT; $(<"$1")"; }

works() {
    cp -a ../files/. .
    case $1 in
    *.sh)
        if grep -q '^#SBATCH' "$1"; then
            exits 0 salloc --nodes=2 --ntasks-per-node=2 sh -e "$1"
        else
            exits 0 run_block "$1" -e -o pipefail
        fi
        ;;
    *.console)
        run_block "$1" >out 2>&1
        without_numbers "$1" out >printed
        ! without_numbers "$1" "${1%.*}.expected" | grep -vxFf printed || fail "the lines above are not from: $(<"$1")"
        ;;
    esac
}

# A block that gives its job some seconds must not compete with the compilers, so those come second.
timed=()
for block in "$PWD"/blocks/*.{sh,console}; do
    if installs "$block" || builds_or_measures "$block"; then
        continue
    elif grep -qE '(sleep|timeout) [0-9]\b' "$block"; then
        timed+=("$block")
    else
        aside works "$block"
    fi
done
all_held
for block in "${timed[@]}"; do aside works "$block"; done
((${#asides[@]} > 15)) || fail "the commands were not found"
all_held
