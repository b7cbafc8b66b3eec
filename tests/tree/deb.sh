#!/bin/bash
# The .deb sits beside Debian's MPIs and changes nothing until it is chosen. Then it has their names; it leaves no trace.
# seconds: 180
# shellcheck disable=SC2046
[[ -v CHANGES ]] || exec "$(dirname "$0")/overlay" bash "$0"
# shellcheck source=tests/tree/installed.bash
source "$(dirname "$0")/installed.bash"
for command in dpkg-shlibdeps mpicc.mpich mpicc.openmpi; do needs $command; done
multiarch=$(cc -print-multiarch)
place=/usr/lib/$multiarch/tutti
heat=$SOURCE/examples/heat.c

quiet_dpkg() { exits 0 dpkg --no-triggers --force-unsafe-io "$@"; } # man-db's trigger is slow

choose() {
    exits 0 update-alternatives --set mpi "/usr/bin/mpicc.$1"
    exits 0 update-alternatives --set mpirun "/usr/bin/mpirun.$1"
    exits 0 update-alternatives --set "mpi-$multiarch" "$2"
    ldconfig
}

the_systems_mpi() {
    ldconfig -p | grep libmpi
    realpath /usr/bin/mpi{cc,CC,cxx,fort,run,exec} "/usr/include/$multiarch/mpi" "/usr/lib/$multiarch"/{libmpi*,pkgconfig/mpi*}
}

dpkg --status tutti &>/dev/null && quiet_dpkg --purge tutti
choose mpich "/usr/include/$multiarch/mpich"
for group in mpi mpirun "mpi-$multiarch"; do exits 0 update-alternatives --auto "$group"; done
ldconfig
the_systems_mpi >before

pack DEB
exits 0 dpkg-deb --field tutti_*.deb Depends
has_line 'libc6 (>='
has_line libevent-core
grep -E 'mpich|openmpi' out && fail "it depends on an MPI"
quiet_dpkg --install tutti_*.deb
ldconfig
the_systems_mpi | diff before - || fail "installing has changed the system's MPI"
runs_examples "$place" .tutti
exits 0 tutti doctor ./heat
exits 0 cc "$heat" -o plain $(pkg-config --cflags --libs tutti)
loads plain "$place/lib/libmpi_abi.so.1"
completes 'tutti doc' doctor
completes 'mpiexec.tutti --dry' --dry-run
completes 'mpiexec --dry'
(use_modules && module load tutti && [[ $(type -P mpicc) == "$place/bin/mpicc" ]]) || fail "the module does not load"
for abi in $ABIS; do
    [[ $abi != standard ]] || continue
    exits 0 "mpicc.$abi" "$heat" -o "$abi"
    ldd "$abi" | grep tutti && fail "a program of $abi loads Tutti by itself"
    exits 0 mpiexec.tutti -n 2 env LD_DEBUG=libs "./$abi" 20 30
    has_line 'matches the serial answer'
    err_matches -F "$place/lib/tutti/redirect/libmpi_$abi.so"
done

choose tutti "$place/include"
echo 'fan_out = 7' >>/etc/tutti.conf
quiet_dpkg --install tutti_*.deb # an upgrade keeps both
exits 0 tutti info
has_line 'fan_out = 7'
runs_examples "$place"
completes 'mpiexec --dry' --dry-run
exits 0 cc "$heat" -o plain $(pkg-config --cflags --libs mpi)
loads plain "$place/lib/libmpi_abi.so.1"
exits 0 cc "$heat" -o plain "-I/usr/include/$multiarch/mpi" -lmpi
loads plain "$place/lib/libmpi_abi.so.1"
ldconfig -p | grep -E 'libmpi(ch)?\.so\.[0-9]' | sed 's/.* => //' | xargs realpath | grep tutti && fail "these are taken over"
if [[ -x $tree/bin/mpifort ]]; then
    for group in mpi mpirun "mpi-$multiarch"; do
        update-alternatives --query "$group" | sed -n '/^Status:/q; s/^ [^ ]* //p' >links
        sed -i /hdf5-mpi.pc/d links # parallel HDF5, if installed, adds a link of its own to the group
        # Images of containers leave man pages out.
        [[ -e /usr/share/man/man1/tutti.1.gz ]] || sed -i /man1/d links
        xargs realpath <links | grep -v tutti && fail "these do not follow the choice of $group"
    done
fi

quiet_dpkg --purge tutti
grep -i warning err && fail "removing was not clean"
ldconfig
the_systems_mpi | diff before - || fail "removing has not brought the system's MPI back"
find "$CHANGES" ! -type c \( -name '*tutti*' -o -lname '*tutti*' -o -name '*_abi.so*' \) | grep . && fail "these are left"

for group in mpi mpirun "mpi-$multiarch"; do exits 0 update-alternatives --remove-all "$group"; done
quiet_dpkg --install tutti_*.deb
exits 0 realpath /usr/bin/mpi{cc,exec} "/usr/include/$multiarch/mpi"
prints "$place"/{bin/mpicc,bin/mpiexec,include} # as the only MPI, it has the plain names
