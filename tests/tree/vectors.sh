#!/bin/bash
# The reduction kernels use the processor's vector instructions.
# marks: portable
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a sanitizer changes the code"

uses() {
    "${TOOL_PREFIX}objdump" --disassemble="$1" "$tree/lib/libmpi_abi.so.1" >out
    grep -qP "\t$2" out || fail "$1 has no $2"
}

case $(readelf --file-header "$tree/lib/libmpi_abi.so.1") in
*AArch64*)
    uses sum_DOUBLE 'fadd\tv\d+\.2d'
    uses prod_FLOAT 'fmul\tv\d+\.4s'
    uses sum_32 'add\tv\d+\.4s'
    uses max_I16 '(smax|cmgt|cmge)\tv\d+\.8h'
    uses bxor 'eor\tv\d+\.16b'
    ;;
*X86-64*)
    uses sum_DOUBLE 'addpd .*xmm'
    uses sum_32_avx2 'vpaddd .*ymm'
    uses prod_FLOAT_avx512 'vmulps .*zmm'
    ;;
*) skip "this processor has only scalar kernels" ;;
esac
