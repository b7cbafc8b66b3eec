#!/bin/bash
# The conda package builds, shares no file with conda-forge's MPIs, and its mpiexec runs their mpi4py on Tutti.
# marks: soak
# seconds: 1800
# shellcheck disable=SC2016 source=tests/tree/installed.bash
source "$(dirname "$0")/installed.bash"
needs micromamba

# CONDA_CHANNEL is a folder that has the package already.
channel=${CONDA_CHANNEL:-$PWD/channel}
if [[ ! -d $channel ]]; then
    needs rattler-build
    exits 0 rattler-build build --recipe "$SOURCE/packaging/conda" --output-dir "$channel"
fi

folders() { tr : '\n' <<<"$PATH" | sort -u; } # micromamba drops repeated ones

version=$("$tree/bin/tutti" --version | cut -d ' ' -f 2)
for other in mpich openmpi; do (
    exits 0 micromamba create -y -p "$PWD/$other" -c "file://$channel" -c conda-forge "tutti=$version" mpi4py $other
    grep -E '^ +"(bin|lib|include|share)/' "$other"/conda-meta/tutti-*.json && fail "another MPI may have these files"
    set +u
    eval "$(micromamba shell hook --shell bash)"
    before=$(folders)
    micromamba activate "$PWD/$other"
    [[ $(command -v mpiexec) == "$PWD/$other/opt/tutti/bin/mpiexec" ]] || fail "mpiexec is $(command -v mpiexec)"
    program='from mpi4py import MPI; print(MPI.Get_library_version()[:5], MPI.COMM_WORLD.allreduce(1))'
    exits 0 mpiexec -n 2 --bind-to core:overload-allowed python -c "$program"
    prints 'Tutti 2' 'Tutti 2'
    runs_examples "$PWD/$other/opt/tutti"
    # These must find Tutti's C library beside them before the other MPI's in the environment.
    loads "$other/opt/tutti/lib/tutti/mpich/libmpifort.so.12" "$other/opt/tutti/lib/tutti/mpich/libmpi.so.12"
    loads "$other/opt/tutti/lib/libmpifort_abi.so.1" "$other/opt/tutti/lib/libmpi_abi.so.1"
    micromamba deactivate
    [[ $(folders) == "$before" ]] || fail "deactivating has left the PATH $PATH"
) || exit; done
