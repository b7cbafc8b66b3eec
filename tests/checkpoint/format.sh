#!/bin/bash
# Every release hands a checkpoint of format 1 to the mpiexec that it keeps. Never change the sample in format-1/.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"

cp -r "$SOURCE/tests/checkpoint/format-1" saved
chmod -R go= saved
if [[ $(uname -m) != x86_64 ]]; then
    refuses 1 'saved on the architecture x86_64' tutti restart saved
    exit
fi
kept=$(echo "$PWD"/saved/tutti-kept/*/bin/mpiexec)

# hands_over 'ARGUMENTS' COMMAND...
hands_over() {
    exits 42 "${@:2}"
    [[ $(paste -sd ' ' out) == "$kept $1" ]] || fail "the kept mpiexec has not got: $1"
}
hands_over '--restart saved --option-of-that-release' tutti restart saved --option-of-that-release
hands_over '--checkpoint saved -n 2 true' mpiexec --checkpoint saved -n 2 true

chmod -x "$kept"
refuses 1 'may not be run' tutti restart saved
chmod u+x "$kept"
echo >>"$kept"
refuses 1 'bin/mpiexec has a wrong checksum' tutti restart saved
sed -i 's/^machine .*/machine aarch64/' saved/tutti-checkpoint
refuses 1 'tutti-checkpoint has a wrong checksum' tutti restart saved
sed -i 's/^sum .*/sum 521b8bad7739449e/' saved/tutti-checkpoint
refuses 1 'saved on the architecture aarch64' tutti restart saved
sed -i '1s/1$/1000/' saved/tutti-checkpoint
refuses 1 'format 1000, which is newer' tutti restart saved
