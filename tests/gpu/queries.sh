#!/bin/bash
# What programs, `tutti info` and `tutti doctor` are told about GPUs, with a driver and without.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"

shows() { grep -qE -- "$1" out || fail "the output does not match: $1"; }
asking=(-memory-alloc-kinds 'rocm:device,cuda:device' "$PROGRAMS/gpu_queries")

if ! /sbin/ldconfig -p | grep -qF libcuda.so.1; then
    LD_LIBRARY_PATH='' exits 0 mpiexec -n 2 "${asking[@]}" 0 mpi,system "$BUILD/tests/standin/libcuda.so.1"
    LD_LIBRARY_PATH='' exits 0 tutti info
    shows 'no CUDA driver|library cannot be loaded'
fi

need_standin
exits 0 mpiexec -n 2 --mca opal_cuda_support 1 -genv MPIR_CVAR_ENABLE_GPU 1 "${asking[@]}" 1 mpi,system,cuda,cuda:device
[[ ! -s err ]] || fail "the peers' switches for GPUs are not taken in silence"

STANDIN_BUS_IDS=0000:17:00.0,0000:65:00.0 exits 0 tutti info
shows '^  CUDA driver [0-9]+\.[0-9]+, with 2 devices$'
shows '^  device 1: .+, [0-9]+ MiB, at 0000:65:00.0$'
CUDA_VISIBLE_DEVICES='' exits 0 tutti info
shows 'with 0 devices under CUDA_VISIBLE_DEVICES=$'
STANDIN_FAIL=cuInit:34 exits 0 tutti info
shows "the toolkit's stub"
exits 0 tutti doctor
shows '^  ok +GPUs +device 1: '
STANDIN_FAIL=cuInit:999 exits 0 tutti doctor
shows '^  warning +GPUs .*cuInit fails with .*999'
