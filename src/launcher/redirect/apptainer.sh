# shellcheck shell=sh source=/dev/null
# Apptainer runs this in the image, after the image's own scripts (boundary.c).

# It takes an image with this folder for one of its own making, and would drop a plain folder's APPTAINERENV_ variables.
if [ ! -f /.singularity.d/env/99-base.sh ]; then
    if [ -n "${APPTAINER_CONTAINER-}" ]; then . /.inject-apptainer-env.sh; else . /.inject-singularity-env.sh; fi
fi

# If Tutti's library cannot be loaded here, the program keeps its own MPI.
if /.tutti/lib/tutti/load-check 2>/dev/null; then
    export LD_TUTTI=/.tutti/lib
    export LD_LIBRARY_PATH="$LD_TUTTI/tutti/redirect${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}$LD_TUTTI/tutti/redirect/tutti-redirect.so"
    export ASAN_OPTIONS="${ASAN_OPTIONS:+$ASAN_OPTIONS:}verify_asan_link_order=0"
fi
