#!/bin/bash
# The tarball works wherever it is unpacked, and so does its environment module, which leaves nothing when unloaded.
# shellcheck source=tests/tree/installed.bash
source "$(dirname "$0")/installed.bash"

pack TGZ
tar -tvf tutti-*.tar.gz | grep -vE '^(-rw-r--r--|[-d]rwxr-xr-x|l)' && fail "these are not for every user to read"
tar -xf tutti-*.tar.gz
mv tutti-*/ 'new place'
place="$PWD/new place"
[[ $(find "$place" -xtype l -o -lname '/*') ]] && fail "a link leads out of the tree"
grep -rlF -e "$BUILD/lib" -e "$PWD" "$place" && fail "these name the place where they were made"
grep -q libsodium "$place/share/doc/tutti/copyright" || fail "the terms of libsodium are missing"

use_modules
unset MANPATH XDG_DATA_DIRS MPI_HOME PKG_CONFIG_PATH
mkdir -p linked/tutti
ln -s "$place"/share/modulefiles/tutti/* linked/tutti
for folder in "$PWD/linked" "$place/share/modulefiles"; do
    exits 0 module use "$folder"
    before=$(env | sort)
    exits 0 module load tutti
    [[ $MPI_HOME == "$place" ]] || fail "the module in $folder found $MPI_HOME"
    exits 0 module unload tutti
    diff <(echo "$before") <(env | sort) | grep -E '^[<>] [A-Z_]*(PATH|DIRS|HOME)=' && fail "unloading left these"
done

module load tutti
runs_examples "$place"
exits 0 pkg-config --variable=pcfiledir mpi
has_line place/lib/pkgconfig
exits 0 man --where mpiexec
prints "$place/share/man/man1/mpiexec.1"
exits 0 manpath
has_line :/usr/share/man
[[ $XDG_DATA_DIRS == *:/usr/share ]] || fail "the system's data is hidden by $XDG_DATA_DIRS"
completes 'mpiexec --dry' --dry-run

mv "$place" elsewhere
exits 0 elsewhere/bin/mpiexec -n 2 ./heat 20 30
[[ ! -e pi ]] || exits 0 elsewhere/bin/mpiexec -n 2 ./pi
