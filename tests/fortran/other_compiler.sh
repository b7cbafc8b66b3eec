#!/bin/bash
# A compiler that is not the one of Tutti's build gets only flags that it knows, and modules of its own.
# shellcheck disable=SC2046 source=lib.bash
source "$(dirname "$0")/lib.bash"
unset FC
export XDG_CACHE_HOME="$PWD/my cache"

# It counts the modules that it compiles. compilers.sh tries real ones.
cat >other <<END
#!/bin/sh
case "\$*" in
--version) exec echo 'flang version 999.1.0' ;;
*-fallow-argument-mismatch* | *-frecord-gcc-switches*) exit 1 ;;
*/mpi_f08.f90*) echo >>'$PWD/count' ;;
esac
exec gfortran "\$@"
END
chmod +x other
printf 'use mpi_f08\ncall MPI_Init()\nif (MPI_COMM_SELF /= MPI_COMM_NULL) print "(a)", "done"\ncall MPI_Finalize()\nend\n' >user.f90

exits 0 mpifort -c user.f90
[[ -e $XDG_CACHE_HOME ]] && fail "the compiler of the build needs no cache"

builds=()
for i in 1 2 3; do
    mpifort -fc=./other -c user.f90 -o $i.o &
    builds+=($!)
done
for build in "${builds[@]}"; do wait "$build" || fail "one of several builds at once has failed"; done
passes mpifort -fc=./other 3.o
FC=./other exits 0 mpifort --showme:pkgconfig
folder=$(eval "echo $(<out)")
[[ $folder == "$XDG_CACHE_HOME"/* && -e $folder/mpi_f08.mod ]] || fail "the modules are not in the cache"
eval "passes ./other user.f90 $(PKG_CONFIG_PATH=$folder pkg-config --cflags --libs mpi-fort)"
has_lines 1 count || fail "the modules were not compiled just once"

# Modules with other kinds would describe the library wrongly. Without a home, the folder for temporary files serves.
printf '#!/bin/sh\n[ "$*" = --version ] || exec gfortran -fdefault-integer-8 "$@"\n' >wide
chmod +x wide
XDG_CACHE_HOME=$PWD/count TMPDIR=$PWD exits 0 mpifort -fc=./wide --showme:incdirs
says './wide cannot compile the MPI modules'
grep -q needs_4_byte_default_integer tutti-*/*.log || fail "the log does not have the cause"
