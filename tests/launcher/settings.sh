#!/bin/bash
# Settings come from four places in a fixed order, mistakes are named once, and the manual is in step.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

shows() { grep -qF "  $1" out || fail "not shown: $1"; }

mkdir -p moved/{bin,etc} config
cp "$tree/bin/tutti" moved/bin
exits 0 moved/bin/tutti info
shows 'spin_time = 4000 (default)'
[[ $(sed -n '/^Transports/,/^$/s/^  \([a-z]*\) .*/\1/p' out | paste -sd,) == $(awk '$1 == "transports" {print $3}' out) ]] ||
    fail "the list of transports is not that of the setting"
printf 'spin_time = 1\nkernel_copy = off\nunexpected_limit = 1k\n' >moved/etc/tutti.conf
printf '\xef\xbb\xbf# mine\r\n\r\n Spin_Time=2 # short\r\nTUTTI_UNEXPECTED_LIMIT = 2048 KiB' >config/tutti.conf
TUTTI_SPIN_TIME=3 exits 0 moved/bin/tutti info
shows 'spin_time = 3 (TUTTI_SPIN_TIME)'
shows "unexpected_limit = 2M ($PWD/config/tutti.conf)"
shows "kernel_copy = false ($(pwd -P)/moved/etc/tutti.conf)"
TUTTI_SPIN_TIME=wrong exits 0 mpiexec -n 1 --set spin_time=4 tutti info
shows 'spin_time = 4 (TUTTI_SPIN_TIME)'

for end in '\r' '\n' '\r\n'; do
    printf '%b' "# $(printf '%2000s' mine)${end}spin_time = 5$end${end}fan_out = 6" >config/tutti.conf
    exits 0 tutti info
    shows "spin_time = 5 ($PWD/config/tutti.conf)"
    shows "fan_out = 6 ($PWD/config/tutti.conf)"
done

printf '%s\n' 'remote_command = "ssh -x" # quoted' "server = 'a' 'b'" >config/tutti.conf
exits 0 tutti info
shows "remote_command = ssh -x ($PWD/config/tutti.conf)"
shows "server = 'a' 'b' ($PWD/config/tutti.conf)"

printf '\nkernel_cpy = no\n' >config/tutti.conf
refuses 1 'tutti.conf, line 2: .*kernel_cpy.* nearest is kernel_copy' mpiexec -n 4 true
head -c 5000 /dev/zero >config/tutti.conf
refuses 1 'tutti.conf is not plain text' mpiexec -n 4 true
rm config/tutti.conf

refuses 1 'nearest is spin_time' mpiexec --set spintime=1 true
refuses 1 'name=value' mpiexec --set spin_time true
refuses 1 'auto, always or never' mpiexec --set redirect=sometimes true
TUTTI_KERNEL_COPY=maybe refuses 1 "TUTTI_KERNEL_COPY: .*'maybe'.* true or false" mpiexec -n 4 true
for wrong in -1 1.5M 3T M 9999999999999G; do
    refuses 1 'number of bytes' mpiexec --set "unexpected_limit=$wrong" true
done
refuses 1 'rank 2 .*TUTTI_SPIN_TIME' mpiexec -n 4 sh -c '[ "$TUTTI_RANK" != 2 ] || export TUTTI_SPIN_TIME=wrong; exec "$0"' \
    "$PROGRAMS/actor"
TUTTI_SPINTIME=1 refuses 0 'nearest is TUTTI_SPIN_TIME' mpiexec -n 4 "$PROGRAMS/actor"
TUTTI_SPINTIME=1 refuses 0 'nearest is TUTTI_SPIN_TIME' "$PROGRAMS/actor"

diff <(tutti info --markdown) <(sed -n '/^| Setting /,/^$/{/./p}' "$(dirname "$0")/../../docs/settings.md") ||
    fail 'put the output of `tutti info --markdown` in docs/settings.md'

for command in $(tutti --help | awk '/^  / { print $1 }'); do
    exits 0 tutti "$command" --help
    grep -q "^Usage: tutti $command" out || fail "no usage"
done
