# Chooses the driver for a test: this host's if it is usable and STANDIN is not set, and otherwise the stand-in.
unset "${!STANDIN_@}"

# For a test that needs the stand-in's counts, errors or devices.
need_standin() {
    export LD_LIBRARY_PATH=$BUILD/tests/standin${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    unset CUDA_VISIBLE_DEVICES
}

if [[ -v STANDIN ]] || ! "$PROGRAMS/has_gpu" 2>/dev/null; then
    need_standin
fi

# What starts an MPI test on any host.
# shellcheck disable=SC2034
on_gpus=(env TEST_GPU=1 "LD_LIBRARY_PATH=${LD_LIBRARY_PATH-}")
