#!/bin/bash
# The library notices a GPU's runtime whenever and however the program loads it, and lets other libraries come and go.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"

program=$PROGRAMS/late_libraries
standin=$BUILD/tests/standin/libcuda.so.1

# library FILE SONAME [CODE]
library() { exits 0 cc -shared -fPIC -nostdlib -xc - -o "$1" -Wl,-soname,"$2" <<<"${3-}"; }
library one.so one.so
library two.so two.so
library busy.so busy.so '#include <signal.h>
__attribute__((constructor)) static void start(void) { raise(SIGUSR1); }'
library stub.so libcuda.so.1 'int cuPointerGetAttributes(void) { return 34; }'
library hip.so libamdhip64.so.6
library ze.so libze_loader.so.1
cp "$standin" renamed.so

exits 0 "$program" +./one.so calm - calm +./two.so calm +./one.so - calm @./busy.so calm +./renamed.so device
exits 0 "$program" +./stub.so calm - "+$standin" device

# Without the bookmark, every call asks the loader.
mkdir -p bare/lib
cp -L "$BUILD/lib/libmpi_abi.so.1" bare/lib
exits 0 env LD_LIBRARY_PATH="$PWD/bare/lib" "$program" +./one.so - +./two.so "+$standin" device

exits 1 "$program" +./hip.so +./one.so alien
err_matches -F MPI_Sendrecv "AMD's ROCm" "copy the data to host memory"
exits 1 "$program" +./ze.so "+$standin" device alien
err_matches -F "Level Zero"
