#!/bin/bash
# Any program runs, with its arguments, environment, directory and limits as the user gave them.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

exits 0 mpiexec -n 3 hostname
prints "$(hostname)" "$(hostname)" "$(hostname)"
exits 0 mpirun --oversubscribe -np 2 sh -c 'echo $TUTTI_RANK $TUTTI_SIZE $TUTTI_LOCAL_RANK $TUTTI_LOCAL_SIZE'
prints '0 2 0 2' '1 2 1 2'
exits 0 mpiexec -n 1 printf '[%s]\n' '' 'a b' '$x' -n '*'
prints '[]' '[a b]' '[$x]' '[-n]' '[*]'
ODD=$'a=b \'c' exits 0 mpiexec -n 1 printenv ODD
prints "a=b 'c"

mkdir folder
printf '#!/bin/sh\necho "$PWD"\n' >folder/only-here
chmod +x folder/only-here
exits 0 mpiexec -n 1 -wdir folder only-here
prints "$(pwd -P)/folder"

exits 0 bash -c 'ulimit -Sn 50; mpiexec -n 100 sh -c "ulimit -Sn" | uniq -c'
[[ $(<out) =~ ^\ *100\ 50$ ]] || fail "the ranks did not get the user's descriptor limit"
exits 0 mpiexec -n 1 grep SigBlk /proc/self/status
prints $'SigBlk:\t0000000000000000'
exits 0 mpiexec -n 2 mpiexec -n 2 printenv TUTTI_RANK
prints 0 1 0 1
exits 0 bash -c 'mpiexec -n 2 sh -c "cat; echo x; echo y >&2" <&- >&- 2>&-'
exits 5 bash -c 'trap "" CHLD; exec mpiexec -n 2 sh -c "exit 5"'

# A file that is text but has no #! is a script for sh. One that is not text is refused.
printf 'printf "[%%s]\\n" "$0" "$@"; exit\n\0' >plain
printf '\177ELF\2\1\1\0\0\0\necho run\n' >foreign
chmod +x plain foreign
for launcher in 'mpiexec -n 1' 'tutti exec'; do
    read -ra words <<<"$launcher"
    exits 0 "${words[@]}" ./plain 'a b' -c
    prints '[./plain]' '[a b]' '[-c]'
    refuses 126 "cannot run './foreign'.* for this processor" "${words[@]}" ./foreign
done
echo 'exec "$@"' >wrapper
chmod +x wrapper
exits 0 mpiexec -n 1 "$PROGRAMS/spawner" 2 - ./wrapper "$PROGRAMS/spawner" leave
