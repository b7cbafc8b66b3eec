#!/bin/bash
# No input or output is lost or doubled when relays die while it flows, and the hosts below them go on.
# shellcheck disable=SC2016 source=tests/survival/lost-hosts.bash
source "$(dirname "$0")/lost-hosts.bash"

make_hosts 1 # for the namespaces; the job's "hosts" all run on head
printf '%s\n' '#!/bin/sh' 'export ON=$1 && shift && exec "$@"' >reach
chmod +x reach
seq 600000 >input

# The root starts a and e, a starts b and d, b starts c, and e starts f and g.
copy() {
    { head -n 300000 input && until [[ -e killing ]]; do sleep 0.01; done && tail -n +300001 input; } |
        timeout 30 mpiexec --with-ft ulfm --set remote_command="$PWD/reach" --set fan_out=2 -host a,b,c,d,e,f,g \
            -n 7 --map-by node --stdin 2 sh -c '
            echo $(ps -o ppid= -p $PPID) >relay.$ON
            echo $$ >>pids
            case $ON in c) exec cat ;; [abe]) exec sleep 60 ;; esac
            until [ -e gate ]; do sleep 0.02; done
            touch ended.$ON'
}
start copy
eventually has_lines 7 pids
touch killing
kill -KILL "$(<relay.a)" "$(<relay.b)" "$(<relay.e)"
touch gate
finishes 0
cmp -s input out || fail 'the input has not come through'
[[ $(echo ended.*) == 'ended.d ended.f ended.g' ]] || fail 'a host below a relay has not gone on'
names_once a b e
eventually all_are Z

# A spawned job's host that a relay starts hears of a death that came before it.
TUTTI_REMOTE_COMMAND=$PWD/reach TUTTI_FAN_OUT=1 \
    exits 0 mpiexec --with-ft ulfm --timeout 30 -n 2 "$PROGRAMS/respawn" stale a:1,b:1
[[ $(grep -c '^survived' out) == 3 ]] || fail 'a child has not heard of the death'
