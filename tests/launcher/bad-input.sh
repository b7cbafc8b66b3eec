#!/bin/bash
# Bad input gets one message that names the cause, however many ranks there are.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

refuses 1 'no program' mpiexec -n 2
refuses 1 "from 1 to .* not '0'" mpiexec -n 0 true
refuses 1 "unknown option '--wdri'.* nearest is -wdir" mpiexec --wdri . true
refuses 127 "cannot find the program 'no-such-program' in PATH" mpiexec -n 8 no-such-program
refuses 127 "cannot find the program './missing'" mpiexec -n 8 ./missing
refuses 1 "cannot enter the directory 'nowhere'" mpiexec -n 8 -wdir nowhere true

echo true >script
refuses 126 'chmod' mpiexec -n 8 ./script
chmod +x script
exits 0 mpiexec -n 8 ./script
printf '#!/bin/sh\r\ntrue\r\n' >script
refuses 126 'CRLF' mpiexec -n 8 ./script

refuses 1 '100 ranks .* descriptors.* allows 64' bash -c 'ulimit -n 64; mpiexec -n 100 touch started'
[[ ! -e started ]] || fail "ranks were started"
refuses 1 "no command 'inof'" tutti inof
