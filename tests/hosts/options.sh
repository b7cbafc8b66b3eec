#!/bin/bash
# The options that agents carry out hold on other hosts too.
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 3
placing=(--set fan_out=1 -hosts-group 'h[1-3]' -n 6)

# h2 has no reader.
head -c 1000000 /dev/urandom >data
sum=$(cksum <data) nothing=$(cksum </dev/null)
exits 0 mpiexec "${placing[@]}" -l --stdin 0-1,5 cksum <data
prints "["{0,1,5}"] $sum" "["{2,3,4}"] $nothing"

A=1 exits 0 mpiexec "${placing[@]}" -genvexcl A -gtool 'env B=2:4' -gumask 077 --merge-stderr-to-stdout -output-from 3-4 \
    sh -c 'echo "$(hostname) ${A-}${B-} $(umask)" >&2'
prints 'h2  0077' 'h3 2 0077'

exits 0 mpiexec -nolocal -host head,h1 -n 2 hostname
prints h1 h1
eventually nothing_runs
