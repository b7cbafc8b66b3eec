#!/bin/bash
# A program built for another MPI gets Tutti's library of the same soname, however it asks for it.
# marks: large
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

mkdir -p moved/{bin,lib/tutti/{mpich,redirect}} other
cp "$tree"/bin/{mpiexec,tutti} moved/bin
cp "$tree/lib/tutti/redirect/tutti-redirect.so" moved/lib/tutti/redirect
mpiexec=moved/bin/mpiexec
imports=$(nm -D moved/lib/tutti/redirect/tutti-redirect.so | grep -oP ' U \K[^@]+' | LC_ALL=C sort | xargs)
[[ $imports == 'dl_iterate_phdr dlsym environ getauxval syscall' ]] ||
    fail "the module requires more than every program has ready at its start: $imports"
rpath=-Wl,--disable-new-dtags,-rpath runpath=-Wl,--enable-new-dtags,-rpath

build() { cc -w -fPIC -xc - -xnone -o "$1" -Wl,--no-as-needed "${@:3}" <<<"$2" || fail "cannot build $1"; }
library() { build "$2" "const char *vendor(void) { return \"$1\"; } ${3-}" -shared -Wl,-soname,"${2##*/}"; }
library tutti moved/lib/tutti/mpich/libmpi.so.12
ln -s libmpi.so.12 moved/lib/tutti/mpich/libmpich.so.12
build libreal.so '' -shared
ln -s ../mpich/libmpi.so.12 moved/lib/tutti/redirect/libreal.so
for soname in libmpi.so.12 libmpich.so.12 libmpifort.so.12; do
    build moved/lib/tutti/redirect/$soname '' -shared -Wl,-soname,$soname -L. -lreal "$rpath,\$ORIGIN"
    ln -s $soname moved/lib/tutti/redirect/tutti-$soname
    library other other/$soname '__attribute__((constructor)) void begin(void) { creat("other-has-run", 0600); }'
done
library other other/libmpi.so.99
library other other/libmpipe.so.1
ln -s libmpi.so.12 other/libmpi.so
linked='const char *vendor(void); int main(void) { return puts(vendor()) < 0; }'
opens='#include <dlfcn.h>
int run(char *name) { void *it = dlopen(name, RTLD_NOW); return puts(it ? ((char *(*)())dlsym(it, "vendor"))() : dlerror()) < 0; }'
opener='int main(int count, char **words) { return run(words[1]); }'
# A DT_RPATH wins over LD_LIBRARY_PATH.
build linked "$linked" -Lother -lmpi "$rpath,$PWD/other"
build aliased "$linked" other/libmpich.so.12 "$rpath,$PWD/other"
build plain "$linked" -Lother -lmpi # its own MPI cannot be found
build opener "$opens $opener" -ldl "$rpath,$PWD/other"
build plain-opener "$opens $opener" -ldl

gets() {
    rm -f other-has-run
    exits 0 "$mpiexec" -n 1 "${@:2}"
    prints "$1"
    [[ ! -s err ]] || fail "there is a message"
    [[ $1 == other || ! -e other-has-run || -v shadowed ]] || fail "the other MPI's constructor has run"
}
cp other/libmpi.so.{12,99} moved/lib # as when both are installed in /usr/local
for program in linked aliased plain; do gets tutti ./$program; done
exits 0 moved/bin/tutti exec ./linked
prints tutti
gets tutti env sh -c ./linked
gets tutti "$(readelf -l linked | grep -oP 'interpreter: \K[^]]+')" --inhibit-cache ./linked
printf '#!%s\n' "$PWD/linked" >script && chmod +x script
gets tutti ./script
gets other --set redirect=never ./linked
gets tutti env -i ./linked
gets other env -u LD_TUTTI -u LD_PRELOAD -u LD_LIBRARY_PATH ./linked
for name in libmpi.so.12 libmpich.so.12 libmpi.so other/libmpi.so "$PWD/other/libmpi.so.12" '$ORIGIN/other/libmpi.so'; do
    gets tutti ./opener "$name"
done
gets tutti ./plain-opener libmpi.so.12
gets other ./opener libmpipe.so.1

# The job's own variables neither end the redirection nor are lost.
library preloaded libfirst.so
for program in linked plain; do
    gets tutti env LD_PRELOAD=libm.so.6 LD_LIBRARY_PATH=/nowhere ./$program
    gets tutti sh -c "unset LD_PRELOAD; LD_LIBRARY_PATH=other ./$program"
    gets preloaded env LD_PRELOAD=./libfirst.so ./$program
done
gets tutti env LD_LIBRARY_PATH=other ./plain-opener libmpi.so.12
build starter '#define _GNU_SOURCE
#include <spawn.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
    char *name = "./linked", *list[] = {name, 0};
    int child;
    unsetenv("LD_PRELOAD");
    setenv("ASAN_OPTIONS", "it\47s", 1);
    switch (atoi(words[1])) {
    case 0: return execve(name, list, environ);
    case 1: return execv(name, list);
    case 2: return execvp(name, list);
    case 3: return execvpe(name, list, environ);
    case 4: return execl("/bin/sh", "sh", "-c", name, NULL);
    case 5: return execlp("sh", "sh", "-c", name, NULL);
    case 6: return execle("/bin/sh", "sh", "-c", name, NULL, environ);
    case 7: return fexecve(open(name, 02000000), list, environ);
    case 8: return posix_spawn(&child, name, 0, 0, list, environ) || wait(0) < 0;
    case 9: return posix_spawnp(&child, name, 0, 0, list, environ) || wait(0) < 0;
    case 10: return system("./linked && [ \"$ASAN_OPTIONS\" = \"it\47s:verify_asan_link_order=0\" ]") != 0;
    case 11: return pclose(popen(name, "w")) != 0;
    }
}'
for way in {0..11}; do gets tutti ./starter "$way"; done

# Neither a preloaded stub nor a second start leaves a trace, and a linked profiling library stays in front.
build traced '#include <stdlib.h>
int main(int count, char **words) { return system("cat /proc/$PPID/comm; echo $LD_PRELOAD") || puts(words[1]) < 0; }' \
    -Lother -lmpi "$rpath,$PWD/other"
build unseen '#include <sys/syscall.h>
int main(int count, char **words, char **environment) { return syscall(SYS_execve, words[1], words + 1, environment); }'
for starter in '' env ./unseen 'moved/bin/tutti exec'; do
    read -ra words <<<"$starter"
    exits 0 "$mpiexec" -n 1 "${words[@]}" ./traced 'one word'
    prints traced "$(pwd -P)/moved/lib/tutti/redirect/tutti-redirect.so" 'one word'
done
gets tutti ./unseen ./aliased
build profiled "$linked" -L. -Lother -lfirst -lmpi "$rpath,$PWD:$PWD/other"
gets preloaded ./profiled

# Each way in which the loader can come to an MPI through two other libraries, at the start and in dlopen.
mkdir -p plugins/inner
for inner in "$rpath,\$ORIGIN/../../other" "$runpath,\${ORIGIN}/../../other" -O0; do
    build plugins/inner/libinner.so '' -shared -Lother -lmpi "$inner"
    for outer in "$rpath,/nowhere:\$ORIGIN/inner:$PWD/other" "$runpath,\$ORIGIN/inner" -O0; do
        build plugins/libouter.so '' -shared -Lplugins/inner -linner -Wl,-rpath-link,other "$outer"
        build deep "$opens int main(void) { return run(0); }" -ldl -Lplugins -louter "$runpath,$PWD/plugins" \
            -Wl,-rpath-link,plugins/inner:other
        for search in plugins/inner other:plugins/inner; do
            gets tutti env LD_LIBRARY_PATH=$search ./deep
            for program in opener plain-opener; do gets tutti env LD_LIBRARY_PATH=$search ./$program plugins/libouter.so; done
        done
    done
done

# dlopen still searches the run path of the library that calls it.
for kind in $rpath $runpath; do
    build libcaller.so "$opens" -shared -ldl "$kind,\$ORIGIN/other"
    build caller "$opener" ./libcaller.so
    gets other ./caller libmpipe.so.1
    gets tutti ./caller libmpi.so
done

# The other MPI's Fortran library cannot even be relocated against Tutti's C library, so it must never be loaded.
build other/libmpi.so.12 'int internal; const char *vendor(void) { return "other"; }
__attribute__((constructor)) void begin(void) { creat("other-has-run", 0600); }' -shared -Wl,-soname,libmpi.so.12
build other/libmpifort.so.12 'extern int internal; int *address = &internal;' -shared -Wl,-soname,libmpifort.so.12 -Lother -lmpi
build libsolver.so '' -shared other/libmpifort.so.12 "$rpath,$PWD/other"
build mixed "$linked" -Lother -lmpi -L. -lsolver "$runpath,\$ORIGIN"
ln -s ../mixed plugins/linked-mixed
for command in ./mixed 'env mixed' 'env plugins/linked-mixed'; do
    read -ra words <<<"$command"
    PATH=$PATH:$PWD gets tutti "${words[@]}"
done

# Spack can make a program need a library by its path.
build by-path.so 'void vendor(void) {}' -shared -Wl,-soname,"$PWD/other/libmpi.so.12"
build bound "$linked" ./by-path.so
build libbound.so 'char *vendor(void); __attribute__((constructor)) void show(void) { puts(vendor()); exit(0); }' -shared ./by-path.so
shadowed=1 gets tutti ./bound
shadowed=1 gets tutti ./opener ./libbound.so
shadowed=1 gets tutti env LD_PRELOAD=other/libmpi.so.12 ./plain

build old "$linked" other/libmpi.so.99 "$runpath,$PWD/other"
build libold.so '' -shared other/libmpi.so.99 "$runpath,$PWD/other"
for command in './opener libmpi.so.99' './opener ./libold.so' ./old; do
    exits 1 "$mpiexec" -n 1 sh -c "$command"
    grep -q '^tutti: this program loads libmpi.so.99, .*rebuild' err || fail "an unknown MPI is not named"
done

# The system's libraries are found through ld.so.cache, in both its formats.
build plugins/inner/libinner.so '' -shared -Wl,-soname,libinner.so -Lother -lmpi "$rpath,$PWD/other"
if unshare -rm true 2>/dev/null && [[ -x /sbin/ldconfig ]]; then
    for format in new compat; do
        unshare -rm sh -c "mount -t tmpfs none /var/cache && /sbin/ldconfig -X -c $format -C $PWD/cache $PWD/plugins/inner" ||
            fail "cannot make a cache"
        gets tutti unshare -rm sh -c 'mount --bind cache /etc/ld.so.cache && ./plain-opener libinner.so'
    done
fi

redirected='int main(void) { return !!getenv("LD_TUTTI"); }'
library tutti moved/lib/libmpi_abi.so.1
build own "$redirected" "$runpath,$(pwd -P)/moved/lib" moved/lib/libmpi_abi.so.1
build helper "$redirected" "$runpath,$(pwd -P)/moved/lib"
exits 1 env -u LD_LIBRARY_PATH "$mpiexec" -n 1 ./helper # it has no MPI, so it may start a program with any
exits 0 env -u LD_LIBRARY_PATH "$mpiexec" -n 1 ./own
exits 1 "$mpiexec" -n 1 --set redirect=always ./own

for folder in 'a space' "$(printf %0250d 0)"; do
    cp -a moved "$folder"
    mpiexec=$folder/bin/mpiexec gets tutti env LD_LIBRARY_PATH= ./linked
    mpiexec=$folder/bin/mpiexec gets tutti ./opener libmpi.so
done
cp -a moved a:colon
refuses 1 'colon' a:colon/bin/mpiexec -n 1 ./linked

cp linked privileged
if chgrp $(($(id -g) + 1)) privileged 2>/dev/null && chmod g+s privileged; then
    refuses 1 'set-group-ID.* MPICH in place of Tutti' "$mpiexec" -n 1 ./privileged
fi

# The folder is added once, also beside one whose path contains its own.
folder=$(pwd -P)/moved/lib/tutti/redirect
LD_LIBRARY_PATH=$folder/extra exits 0 moved/bin/tutti exec moved/bin/tutti exec printenv LD_LIBRARY_PATH LD_PRELOAD
prints "$folder:$folder/extra" "$folder/tutti-redirect.so"

if command -v valgrind >/dev/null; then
    gets tutti valgrind -q --error-exitcode=9 ./plain
    exits 0 "$mpiexec" -n 1 valgrind -q --error-exitcode=9 --trace-children=yes ./linked
    prints tutti
    says 'valgrind follows only with --trace-children=yes'
fi
