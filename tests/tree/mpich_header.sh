#!/bin/bash
# The constants, type sizes and status layout of the mpich ABI are those of MPICH's own header.
# shellcheck source=tests/tree/header.bash
source "$(dirname "$0")/header.bash"
compare_with mpich mpich libmpich-dev

# Callbacks are known only at run time, and Debian's build has no MPI_INTEGER16.
shared_constants 'MPI_\w*_FN|MPI_INTEGER16' >names
(($(wc -l <names) > 300))
layouts >>names
print_values "$ours" <names >ours.txt
print_values "$theirs" <names >theirs.txt
diff ours.txt theirs.txt
