# What the tests of findings share. It follows lib.bash.

# with_lines PROGRAM: copies its input, with each @NAME replaced by the file and line that has this mark.
with_lines() {
    local script
    script=$(grep -no '@[a-z0-9-]* \*/' "$SOURCE/tests/launcher/programs/$1.c" |
        sed -E "s/([0-9]+):(@[^ ]*).*/s,\\2([^a-z0-9-]|\$),$1.c:\\1\\\\1,g/")
    sed -E "$script"
}

# finds PROGRAM OPTION... <TABLE: one job runs all the ways that the table names. A row is `WAY PATTERN`, and exactly
# one finding must match the pattern, with its lines joined by " ; ". No other finding may appear, so a row without a
# pattern is a correct program.
finds() {
    local table way pattern expected=0 status=0 ways
    table=$(grep -v '^#\|^$' | with_lines "$1")
    mapfile -t ways < <(cut -d' ' -f1 <<<"$table" | uniq)
    [[ $table == *' mistake: '* ]] && status=71
    exits $status mpiexec --check=strict "${@:2}" "$PROGRAMS/$1" "${ways[@]}"
    sed -z 's/\n  / ; /g' err | grep -v 'the job fails for\|came later from' >found
    while read -r way pattern; do
        [[ $pattern ]] || continue
        ((++expected, $(grep -cE "^tutti: $pattern" found) == 1)) || fail "$way: not once: $pattern"$'\n'"$(<found)"
    done <<<"$table"
    has_lines $expected found || fail "there are other findings: $(<found)"
}
