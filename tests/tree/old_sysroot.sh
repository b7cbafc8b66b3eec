#!/bin/bash
# A compiler whose sysroot has an older glibc, as conda's have, can link with Tutti's libraries.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a sanitized library needs its sanitizer"

# The linker gets a C library with no symbol at all, and none of the other libraries.
echo 'int MPI_Init(void *, void *); void _start(void) { MPI_Init(0, 0); }' >start.c
mkdir old
for library in "$tree"/lib/libmpi*_abi.so.1 "$tree"/lib/tutti/*/libmpi{,fort,_mpifh}.so.{12,40}; do
    [[ -e $library && $library != */redirect/* ]] || continue
    for needed in $(readelf -d "$library" | grep -oP 'NEEDED.*\[\K(?!libmpi)[^]]*'); do
        [[ $needed =~ ^(libc|libm|ld-linux.*)\.so ]] || fail "$library needs $needed, which a sysroot may lack"
        exits 0 cc -shared -nostdlib -xc /dev/null -o "old/$needed" "-Wl,-soname,$needed"
    done
    exits 0 cc -nostdlib start.c -Wl,--no-as-needed old/* "$library" "-L${library%/*}" -lmpi -o program
    # The imports are weak, so only the demand for their versions keeps an old glibc from leaving them null.
    readelf -V "$library" | grep 'Name: GLIBC_' >versions || fail "$library demands no version"
    grep WEAK versions && fail "$library can be loaded without that version"
done
[[ -e program ]] || fail "no library was tried"
