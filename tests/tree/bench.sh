#!/bin/bash
# Every suite of the benchmark builds, runs and gives rows, whatever their times.
set -eu -o pipefail

"$SOURCE/bench/compare.py" --mpi one mpicc mpiexec --rounds 1 --milliseconds 0 --ranks 3 \
    messages collectives structured crowded files start growth patterns threads noisy twins hosts | tee table
for row in 'latency 8 B' 'allreduce 8 B' 'column' 'crowded barrier' 'start and finish' 'one of 20000 comm' \
    'write interleaved' 'halo in allocated' 'two threads' 'noisy halo' 'twin barrier' 'hosts alltoallv'; do
    grep -qE "^\| $row.*\| +[0-9.]+ \|" table
done

mpiexec -n 3 "$BUILD/tests/bench/main" sweep 0 4096 >rows
grep -q '^composed-alltoall 1024' rows
"$SOURCE/bench/cliffs.py" rows >/dev/null
printf '%s\t%s\n' 'a 0' 1 'a 8' 1 'a 9' 2 'a 16' 2 'composed-a 16' 1 | "$SOURCE/bench/cliffs.py" | diff - <(
    echo 'a: 1.00 us for 8 bytes, but 2.00 for 9'
    echo 'a: 2.00 us for 16 bytes, but 1.00 from other calls'
)
