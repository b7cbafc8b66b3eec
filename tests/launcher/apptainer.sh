#!/bin/bash
# Apptainer, with an image that is made of this system's /usr.
# marks: soak
# seconds: 300
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
hash apptainer || skip "this needs Apptainer"
[[ $ABIS == *mpich* && $ABIS == *openmpi* ]] || skip "this needs every ABI"
# shellcheck source=tests/launcher/containers.bash
source "$(dirname "$0")/containers.bash"

mkdir -p image/{usr,etc,dev,proc,sys,tmp,var/tmp,work}
cp -a /etc/{alternatives,ld.so.cache,passwd,group} image/etc
for folder in bin lib lib64; do ln -s usr/$folder image/$folder; done
export APPTAINER_BIND=/usr:/usr:ro,$PWD:/work
printf '#!/bin/sh\nexec apptainer exec --userns "$@"\n' >script && chmod +x script

for mpi in MPICH:mpich Open:openmpi; do
    program=/work/${mpi#*:}
    is_job Tutti mpiexec -n 2 apptainer exec --userns image "$program" -w # not Apptainer's -w
    is_job Tutti mpiexec -n 2 ./script --cleanenv --containall image "$program"
    is_job "${mpi%:*}" mpiexec -n 2 --set redirect=never apptainer exec --userns --cleanenv image "$program"
    is_job "${mpi%:*}" mpiexec -n 2 apptainer exec --userns --bind /bin/false:/.tutti/lib/tutti/load-check image "$program"
done
cp "$PROGRAMS/own_mpi" own
is_job Tutti mpiexec -n 2 apptainer exec --userns image /work/own
is_job MPICH mpiexec -n 2 apptainer exec --userns --net --network none --cleanenv image /work/mpich
