#!/bin/bash
# Every command has a man page, which renders without a warning and has all that the command itself lists.
# shellcheck disable=SC2016 source=tests/tree/installed.bash
source "$(dirname "$0")/installed.bash"
needs man
needs groff
export LC_ALL=C.UTF-8 MANPATH=$tree/share/man

# shows PAGE TEXT...: it has each text as whole words.
shows() {
    local text page
    (($# > 1)) || fail "there is nothing to look for in $1"
    page=" $(groff -man -Tascii -P-cbou -rLL=2000n "$MANPATH"/*/"$1".[0-9] | tr '\n,;()' ' ') "
    for text in "${@:2}"; do
        [[ $page == *" ${text//[,;()]/ }"[\ .]* ]] || fail "$1 lacks: $text"
    done
}

for page in "$MANPATH"/*/*; do
    [[ -L $page ]] && continue
    MANWIDTH=80 exits 0 man --warnings=w --local-file "$page"
    [[ -s err ]] && fail "$page has warnings"
    grep -E '```|\]\(|\|---|^ *##|\*\*' out && fail "$page has Markdown left"
done
exits 0 lexgrog "$MANPATH"/*/* # as whatis and apropos read them

for command in "$tree"/bin/*; do shows "${command##*/}" "${command##*/}"; done
mapfile -t texts < <("$tree/bin/mpiexec" --list-options | cut -d'|' -f1 | tr ' ' '\n')
shows mpiexec "${texts[@]}" "$("$tree/bin/mpiexec" --help | sed -n 's/^Usage: //p')"
mapfile -t texts < <("$tree/bin/tutti" --help | sed -nE 's/^  (\w+) +/\1\n/p')
shows tutti "${texts[@]}"
for name in checkpoint doctor ps server; do
    mapfile -t texts < <("$tree/bin/tutti" $name --help | sed 's/^Usage://; s/^ *//; /^$/d')
    shows tutti-$name "${texts[@]}"
done
mapfile -t texts < <("$tree/bin/tutti" info --markdown | sed -nE 's/^\| `(\w+)` .*\| (.*) \|$/\1\n\2/p' | grep -v '[`*^]')
shows tutti.conf "${texts[@]}"
