#!/bin/bash
# The manual has the table of options, and the table has all that the installed launchers document.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

diff <(mpiexec --list-options-in-markdown && echo) \
    <(sed -n '/^### For one program$/,/^## /{/^## /!p}' "$SOURCE/docs/mpiexec.md") || fail 'run `make manual`'
mpiexec --list-options-in-markdown | cut -d'|' -f2 | grep -oE '`[^`]+`' | sed -E 's/`-+//; y/_/-/' | sort | uniq -d >out
[[ ! -s out ]] || fail "these spellings are in two rows"

hash mpiexec.mpich mpirun.openmpi || skip "this needs mpich and openmpi-bin"

# Each gives lines that start with an option; Open MPI's help adds its values.
from_hydra() { mpiexec.mpich -help | grep -E '^ +-' | sed -E 's/^ +//; s/  .*//; s,/,\n,'; }
from_open_mpi() {
    mpirun.openmpi --allow-run-as-root --help all | grep -E '^ {0,3}-' | sed -E 's/^ +//; s/  .*//' |
        awk '{ n = split($1, names, "|"); $1 = ""; gsub(/ [^<].*/, ""); for (i = 1; i <= n; i++) print names[i] $0 }'
}
from_man_page() {
    zcat -f /usr/share/man/man1/orterun.1* 2>/dev/null | sed 's/\\f[BRPI]//g' | grep -E '^\.B -' | grep -oE ' --?[A-Za-z][-a-z]*'
}

from_open_mpi >open_mpi
{ from_hydra && cat open_mpi && from_man_page; } | awk '{ print $1 }' | sort -u >names
(($(wc -l <names) > 150)) || fail "only $(wc -l <names) options were found"
while read -r name; do
    mpiexec --dry-run "$name" >out 2>err
    read -r message <err
    [[ $message != *'unknown option'* ]] || fail "$name is unknown"
done <names

# An option that is not refused takes as many values as it does in Open MPI.
declare -A forms
while IFS='|' read -r row form _; do
    read -ra names <<<"$row"
    for name in "${names[@]/#--/-}"; do forms[$name]=$form; done
done < <(mpiexec --list-options)
while read -r name values; do
    form=${forms[${name/#--/-}]-[refused]}
    read -ra ours <<<"$form"
    read -ra theirs <<<"$values"
    [[ $form == '['* || ${#ours[@]} == "${#theirs[@]}" ]] || fail "$name takes: $values"
done < <(grep -vE '^--?(h|help) ' open_mpi)
