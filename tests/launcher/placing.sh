#!/bin/bash
# Host files, lists and policies of both dialects, seen through --dry-run.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

file_is_refused() {
    printf '%b' "$1" >bad
    refuses 1 "$2" mpiexec --dry-run "${3:--f}" bad x
}

for form in 'a:2\nb:3' 'a slots=2\nb cpu = 3\n' 'a\nb\nA\nb:2\n' '\xef\xbb\xbfa:2\r\n\r\n\tb\tSLOTS=3 #:9\r\n' 'a:2\rb:3\r' \
    '/* c\nd */ a count=2 // e\nb max_slots=3\n' 'a:2\nc:4\nd:0\nb:3\n^c\n' \
    'a\\\r\nslots=2\r\nb \\ \n  # slots=9 \\\n  max_slots=3 \x5c' '# c:\\\na:2 // d:\\\nb:3 # e:\\\n^c'; do
    printf '%b' "$form" >hosts
    places '0-1 a x, 2-4 b x' -hostfile hosts x
done
printf 'a:2\nb:3\nme@c port=22\n' >hosts
for option in -f -machinefile --hostfile; do places '0-1 a x, 2 b x' $option hosts -n 3 x; done
for option in -n -np --np -c; do places '0-2 a x, 3-4 b x, 5-6 c x' -host a,b,c $option 7 x; done
for option in -ppn -N --npernode; do places '0-1 a x, 2-3 b x' -hosts a:9,b $option 2 x; done
places '0 a x, 1 b x' --map-by ppr:1:node -H a:2 -H b x
places '0-1 a x, 2 b x, 3 a x' -host a:2,b:1 --np=4 x
places '0 a x, 1 b x, 2 a x' -host a:2,b:1 --map-by node x
places '0-1 a x, 2 b x' -host a:4,b:4 -n 3 --map-by node --rank-by slot x
places '0 a x, 1 b x, 2-3 a x' -host a:3,b:4 -n 4 --rank-by node x
places '0-1 fd00::1 x, 2 fd00::2 x' -host '[fd00::1]:2,fd00::2' x
places '0-1 localhost x' -host "localhost,$(uname -n)" x
places '0-1 localhost x' -launcher fork -host a,b -n 2 x
places '0 me@c port 22 x, 1-3 b x' -f hosts -host c,+n1 x
places '0-1 a x, 2 me@c port 22 x' -f hosts -host ^b x
HYDRA_HOST_FILE=hosts places '0 a x' -n 1 x
HWLOC_SYNTHETIC='core:1 pu:1024' places '0 a x, 1 b x' -host a,b x

places '0 a x -n 3, 1 a y, 2 b y' -f hosts x -n 3 : -n 2 y
places '0-1 b x, 2-3 a y, 4 b y' -f hosts -host b -n 2 x : -n 3 -- y
places '0 a x, 1 b y' -f hosts x : -host +e:1 y
printf '# two\r\n-n 2 x "one #word"\r\n\r\n-host c y # last\r\n' >programs
for option in -configfile --app; do places '0-1 a x one #word, 2 me@c port 22 y' -f hosts $option programs; done
printf 'rank 1=+n0 slot=1:0-2\r\nRank 0 = b \\\r\n  slot=3\r\n' >ranks
places '0 b cores 3 x, 1 a cores 1:0-2 x' -f hosts --rankfile ranks x
places '0 b cores 3 x' -f hosts --map-by rankfile:file=ranks -n 1 x

file_is_refused '#\r\n\r\na slots=x\r\n' "bad, line 3: slots takes .* not 'x'"
file_is_refused 'a \\\nslots=2\nb \\\nslots=x' "bad, line 3: slots takes"
file_is_refused 'a b\n' "line 1: 'b' is not slots="
file_is_refused 'a\n-v\n' "line 2: '-v' is not a host"
file_is_refused 'a slots=3 max_slots=2' 'more than max_slots'
file_is_refused 'u@a\nv@a' 'line 2: .* another user'
file_is_refused 'a\0\n\0' 'UTF-16'
file_is_refused '# none' 'names no host'
file_is_refused 'a /*' 'inside a comment'
file_is_refused 'a:0' 'no slots'
file_is_refused 'a:4194304\nb' 'at most 4194304 ranks'
file_is_refused 'rank 1=a slot=0' 'no line for rank 0' -rf
file_is_refused 'rank 0=a\nrank 0=b' 'line 2: .* placed before' -rf
file_is_refused 'rank 0=a slot=2-1' "line 1: .* not '2-1'" -rf
file_is_refused 'y\n-n 0 y' "line 2: -n takes" --app
file_is_refused '--app bad' 'within such a file' --app
refuses 1 'limit of 16 MiB' mpiexec --dry-run -f /dev/zero x
refuses 1 'cannot read missing' mpiexec --dry-run -f missing x
refuses 1 '3 ranks .* room for 2' mpiexec --dry-run --nooversubscribe -host a:2 -n 3 x
refuses 1 "'.n3' is not one of the 3" mpiexec --dry-run -f hosts -host +n3 x

seq -f 'host%g:2' 50000 >many
exits 0 mpiexec --dry-run -f many x
[[ $(tail -n 1 out) == 'ranks 99998-99999 on host50000: x' ]] || fail "the last of many hosts is misplaced"

printf 'rank 0=+n0 slot=1\n' >ranks
places '0 localhost cores 1 x' --map-by FILE=ranks x
printf 'a:2\nb\nb\na\n' >lines
places '0-2 a x, 3-4 b x' -hostfile lines x
for option in -f -machinefile; do places '0-1 a x, 2-3 b x, 4-5 a x' $option lines -n 6 x; done
places '0 a x, 1-2 b x, 3 a x' -hostfile lines --map-by seq x
places '0 a x, 1 b x, 2 b y, 3 a y' -hostfile lines --map-by SEQ -n 2 x : -n 2 y
places '0 b x, 1 a x, 2 b x' -host b,a,b --map-by sequential x
printf '+n1 slots=2\n+e:1\n+n1\n+e\n' >relative
places '0 b x, 1 a x, 2 b x, 3 me@c port 22 x' -f hosts --map-by seq:file=relative x
places '0-1 b x' -host localhost:2,b:2 --map-by :NOLOCAL x
places '0-1 a x, 2 b x, 3 a y, 4 b y' -host a:9,b:9 -N 2 -n 3 x : -N 1 -n 2 y
places '0 a x, 1 b x, 2-3 a y' -host a:4,b:4 --map-by node -n 2 x : --map-by slot -n 2 y
places '0 a x, 1 a y, 2 b y' -host a:4,b:4 --map-by slot x : -N 1 --map-by core -n 2 y
places '0-2 a x, 3-5 b x' -host a,b --map-by pe-list=0,4-5:ordered x
places '0-1 127.0.1.1 x' -host 127.0.1.1,localhost x
printf '127.0.0.2 port=1\n127.0.0.3 port=2\n' >forwarded
places '0 127.0.0.2 port 1 x, 1 127.0.0.3 port 2 x' -f forwarded -n 2 x
refuses 1 'room for 4' mpiexec --dry-run -f lines --map-by seq:nooversubscribe -n 5 x
refuses 1 'there is no other' mpiexec --dry-run --map-by :nolocal x
refuses 1 'needs its file' mpiexec --dry-run --map-by rankfile x
refuses 1 "not 'n'" mpiexec --dry-run --map-by n x
file_is_refused 'a binding=domain=some' "binding= in the host file takes .* not 'domain=some'"

# Hosts take turns of as many ranks as this one has cores.
cores=$(mpiexec --dry-run --map-by ppr:1:core x | grep -oP '\d+(?= on)')
turn() { if ((cores)); then echo "$(($1 * (cores + 1)))-$(($1 * (cores + 1) + cores))"; else echo "$1"; fi; }
for policy in '--map-by core:span' '--map-by ppr:2:core --rank-by span'; do
    # shellcheck disable=SC2086
    places "$(turn 0) a x, $(turn 1) b x, $(turn 2) a x, $(turn 3) b x" -host a:9999,b:9999 -n $((4 * (cores + 1))) $policy x
done
