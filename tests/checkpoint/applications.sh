#!/bin/bash
# Debian's LAMMPS and mpi4py, built for Open MPI, are moved twice in mid-run, and give the results of an undisturbed run.
# marks: soak
# seconds: 300
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
[[ $ABIS == *openmpi* ]] || skip "this build lacks Open MPI's ABI"
make_hosts 4

cat >melt.in <<'END'
units lj
lattice fcc 0.8442
region box block 0 10 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
thermo 50
thermo_modify flush yes format line "%d step %.17g %.17g %.17g %.17g %.17g"
run 5000
END

cat >mix.py <<'END'
import hashlib
import time
from mpi4py import MPI

world = MPI.COMM_WORLD
state = bytes([world.rank]) * 100000
with open("log" if world.rank == 0 else "/dev/null", "w") as log:
    for step in range(0, 5001, 5):
        sending = world.isend(state, (world.rank + step) % world.size)
        state = hashlib.shake_128(state + world.recv()).digest(1 + step * 977 % 200000)
        sending.wait()
        print(step, "step", hashlib.sha1(b"".join(world.allgather(state[:64]))).hexdigest(), file=log, flush=True)
        time.sleep(0.005)
END

results() { grep -sE '^ *[0-9]+ step ' log; }
has_more_results_than() { (($(results | wc -l) > $1)); }
advances() { eventually has_more_results_than $(($(results | wc -l) + 2)); }

moves() {
    exits 0 mpiexec -host h1:2,h2:2 -n 4 "$@"
    results >undisturbed
    grep -q '^ *5000 step' undisturbed || fail "$1 has not run to its end"
    rm -rf log saved

    start mpiexec -host h1:2,h2:2 -n 4 "$@"
    advances
    stop_into saved
    start tutti restart saved -host h3:4
    advances
    stop_into saved
    exits 0 tutti restart saved -host h1:1,h2:1,h4:2
    results | diff undisturbed - || fail "$1 has given other results after the restarts"
}

moves lmp -in melt.in -log log
moves /usr/bin/python3 mix.py
