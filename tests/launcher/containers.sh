#!/bin/bash
# Programs in containers, behind `env -i` and linked statically form one job, on Tutti's library or on their own.
# marks: large
# seconds: 120
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/containers.bash
source "$(dirname "$0")/containers.bash"

actor=$PROGRAMS/actor
two=(mpiexec -n 2)
mentions() { err_matches -E "^tutti: .*$1"; }

is_job MPICH "${two[@]}" "${image[@]}" --clearenv --unshare-user ./mpich
is_job Open "${two[@]}" "${image[@]}" --clearenv ./openmpi
SLURM_NODELIST=$HOSTNAME is_job Open "${two[@]}" --set redirect=never ./openmpi

# Nothing is left of a job that fails, and each way of failing ends it.
mkdir temporary
exits 7 bwrap --dev-bind / / --bind temporary /dev/shm --setenv TMPDIR "$PWD/temporary" \
    "${two[@]}" "${image[@]}" ./openmpi 1 abort 7
mentions 'rank 1 .* aborted with code 7'
[[ -z $(ls -A temporary) ]] || fail "files are left: $(ls -A temporary)"
exits 7 "${two[@]}" "${image[@]}" ./mpich 1 abort 7
exits 1 "${two[@]}" "${image[@]}" ./mpich 1 exit 0
mentions 'rank 1 .* without calling MPI_Finalize'
exits 1 "${two[@]}" "${image[@]}" sh -c './mpich 1 raise 9; sleep 100'
mentions 'crashed or ended without'
exits 1 mpiexec -n 1 "${image[@]}" ./mpich : -n 1 true
mentions 'rank 1 .* without calling MPI_Init'
exits 1 mpiexec -n 1 "${image[@]}" ./mpich : -n 1 "$actor"
mentions 'cannot form one job'

# One program follows another, and a program's child is alone.
exits 0 "${two[@]}" "${image[@]}" sh -c './mpich && ./mpich 0 system ./mpich'
prints 'MPICH '{0,1,0,1}' of 2 app 0 sharers 2' 'MPICH 0 of 1 app 0 sharers 1'
exits 1 "${two[@]}" "${image[@]}" sh -c './openmpi && ./openmpi'
mentions 'PMIx serves one for each rank'
exits 0 "${two[@]}" env "$actor" 0 system "'$actor' && env -u TUTTI_AGENT '$actor'"
prints {0,1}' of 2' '0 of '{1,1}

# A launcher inside a rank starts a job of its own, whether or not the rank is redirected.
is_job MPICH mpiexec -n 1 mpiexec.mpich -n 2 ./mpich
is_job Open mpiexec -n 1 sh -c 'mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 ./openmpi'
exits 0 "${two[@]}" "$actor" 0 system "mpiexec.mpich -n 3 '$actor' </dev/null"
prints {0,1}' of 2' {0,1,2}' of 3'
printf '#!/bin/sh\nexec "$@"\n' >mpirun-wrapper && chmod +x mpirun-wrapper
is_job MPICH "${two[@]}" ./mpirun-wrapper "${image[@]}" ./mpich

# What hides the job is refused, or behind a script named.
mkdir bin
printf '#!/bin/sh\necho ran\n' | tee bin/docker >bin/sudo
chmod +x bin/*
PATH=$PWD/bin:$PATH
refuses 1 'cannot run docker, which hides the job.*--env-host' "${two[@]}" docker run image ./app
refuses 1 'cannot run sudo, which hides the job' "${two[@]}" sudo "$actor"
exits 0 "${two[@]}" sh -c 'docker run image ./app'
says 'rank 0 runs docker, which hides the job'
for command in 'docker pull image' 'docker run -e PMI_PORT image' 'sudo -E true'; do
    read -ra words <<<"$command"
    exits 0 "${two[@]}" "${words[@]}"
    [[ ! -s err ]] || fail "there is a message"
done

# So is a cleared environment that the preloaded module cannot fill again.
cc -static -xc - -o bin/env <<<'int execve(); int main(int n, char **v) { return execve(v[2], v + 2, v + n); }' 2>err ||
    fail "cannot link statically"
refuses 1 'cannot run env, which hides the job.*clear the environment' "${two[@]}" env -i "$actor"
exits 0 "${two[@]}" sh -c 'env -i /bin/true'
says 'rank 0 runs env, which hides the job'
rm bin/env
refuses 1 'cannot run bwrap, which hides the job' "${two[@]}" --set redirect=never "${image[@]}" --clearenv ./mpich
is_job MPICH "${two[@]}" --set redirect=never env ./mpich -i
[[ ! -s err ]] || fail "the program's option is taken for that of env"

# In another network namespace, MPICH runs on its own library, once. Open MPI cannot.
is_job MPICH "${two[@]}" bwrap --dev-bind / / --unshare-net --clearenv ./mpich
is_job MPICH "${two[@]}" sh -c '"$@"' sh "${image[@]}" --unshare-net ./mpich
exits 1 "${two[@]}" "${image[@]}" --unshare-net ./mpich 0 system ./mpich
mentions 'a further MPI program in another network namespace'
exits 1 "${two[@]}" "${image[@]}" --unshare-net ./openmpi
err_matches -i unreachable
exits 1 "${two[@]}" bwrap --dev-bind / / --unshare-net "$actor"
mentions 'same network namespace'
exits 0 "${two[@]}" bwrap --dev-bind / / --unshare-all true
# A host needs no loopback device for a script.
exits 0 unshare --map-root-user --net "${two[@]}" sh -c '"$0"' "$actor"
prints {0,1}' of 2'

# A program that Tutti's library serves has no port, nor the PMI of a launcher around mpiexec.
PMI_FD=0 PMIX_NAMESPACE=outer PMIX_RANK=0 exits 0 mpiexec -n 1 "$actor" 0 system '! env | grep -E "^PMI(_FD|_PORT|X_)"'
exits 0 "${two[@]}" env -i "$actor"
prints {0,1}' of 2'

# The port answers no other user.
call='exec 3<>"/dev/tcp/${PMI_PORT/://}"; echo "cmd=initack pmiid=0" >&3; read -r line <&3; echo "[$line]"'
exits 1 mpiexec -n 1 bash -c "$call"
prints '[cmd=initack]'
if ((EUID == 0)); then
    exits 0 mpiexec -n 1 setpriv --reuid 65534 bash -c "trap '' PIPE; $call"
    prints '[]'
fi

# PMI 2, as Slurm's library speaks it.
cc -xc - -lpmi2 -o pmi2 <<'END' || fail "this needs libpmi2-0-dev"
#include <slurm/pmi2.h>
#include <stdio.h>
int main(void) {
    int spawned, size, rank, program, length;
    char job[256], value[1024] = "";
    return PMI2_Init(&spawned, &size, &rank, &program) || PMI2_Job_GetId(job, sizeof job) ||
           PMI2_KVS_Put(rank ? "one" : "zero", rank ? "a;1" : "b;0") || PMI2_KVS_Fence() ||
           PMI2_KVS_Get(job, -1, rank ? "zero" : "one", value, sizeof value, &length) ||
           printf("%d of %d %s\n", rank, size, value) < 0 || PMI2_Finalize();
}
END
exits 0 timeout 30 "${two[@]}" ./pmi2
prints '0 of 2 a;1' '1 of 2 b;0'

# The program itself has MPICH's library.
read -ra needs < <(pkg-config --static --libs mpich)
cc "$SOURCE/tests/launcher/programs/own_mpi.c" -o static -I"$(pkg-config --variable=includedir mpich)" -s \
    "${needs[@]/#-lmpich/-l:libmpich.a}" -lm 2>err || fail "cannot link MPICH statically"
is_job MPICH "${two[@]}" ./static
is_job MPICH "${two[@]}" sh -c 'env -i ./static'

[[ $ABIS == *mpich* ]] && ! is_sanitized || exit 0
is_job Tutti "${two[@]}" env -i sh -c ./mpich
# Another root that has the tree: Tutti's library serves, unless it cannot be loaded there.
root=(bwrap --ro-bind /usr /usr --ro-bind /etc /etc --ro-bind /lib /lib --ro-bind-try /lib64 /lib64 --dev-bind /dev /dev
    --ro-bind /sys /sys --ro-bind "$tree" "$tree" --bind "$PWD" "$PWD" --proc /proc)
is_job Tutti "${two[@]}" "${root[@]}" --unshare-user --unshare-pid --unshare-ipc --clearenv ./mpich
is_job MPICH "${two[@]}" "${root[@]}" --ro-bind /dev/null "$(realpath "$tree/lib/libmpi_abi.so.1")" ./mpich
