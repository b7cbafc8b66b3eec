#!/bin/bash
# The constants, layouts, Fortran handles and exported objects of the openmpi ABI are those of Open MPI's own files.
# shellcheck source=tests/tree/header.bash
source "$(dirname "$0")/header.bash"
compare_with openmpi ompi-c libopenmpi-dev
our_library=$BUILD/lib/tutti/openmpi/libmpi.so.40
their_library=$(pkg-config --variable=libdir ompi-c)/libmpi.so

# Our library serves both programs, so each symbol that their header names must be in it.
link=("$our_library" "-Wl,-rpath,${our_library%/*}" "-Wl,--no-as-needed")
read -ra sanitizers <<<"$(ldd "$our_library" | awk '/lib[at]san/ { printf "%s ", $3 }')"
link=("${sanitizers[@]}" "${link[@]}")

# Debian's build has nothing that MPI 3.0 removed.
shared_constants 'MPI_[LU]B|MPI_COMBINER_(HINDEXED|HVECTOR|STRUCT)_INTEGER' >names
(($(wc -l <names) > 300))
layouts >>names
print_values "$ours" "${link[@]}" <names >ours.txt
print_values "$theirs" "${link[@]}" <names >theirs.txt
diff ours.txt theirs.txt

# Fortran's handles, as "NAME NUMBER".
awk '$5 ~ /=/ { sub(/.*=/, "", $5); print $1, $5 }' "$SOURCE/api/constants.txt" | sort >ours.txt
sed -nE 's/^ *parameter \((\w+)=(\w+)\)/\1 \2/p' "$theirs"/mpif-{,io-}handles.h | sort >theirs.txt
join ours.txt theirs.txt | awk '$2 != $3 { print; wrong = 1 } END { exit wrong || NR < 90 }'

# Each object that their header declares has the same size in both libraries, for programs hold copies of them.
sizes() { nm -DS --defined-only "$1" | awk 'NF == 4 && $3 ~ /[BDR]/ { print $4, $2 }' | sort; }
cc -E -I"$theirs" -include mpi.h -x c /dev/null | grep -owE '(ompi|MPI)_\w+' | sort -u >declared
sizes "$their_library" | join - declared >theirs.txt
(($(wc -l <theirs.txt) > 100))
sizes "$our_library" | join - declared | join - theirs.txt -o 1.1,1.2 | diff - theirs.txt
