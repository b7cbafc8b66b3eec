# shellcheck shell=sh
# Puts Tutti's commands before those of any other MPI in the environment.
export PATH="$CONDA_PREFIX/opt/tutti/bin:$PATH"
