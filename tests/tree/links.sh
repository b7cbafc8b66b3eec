#!/bin/bash
# Every link in the manual leads to a file, and to a heading if it names one. The README lists every page.
set -eu -o pipefail
cd "$SOURCE"

anchors() { sed -nE '/^\x60{3}/,/^\x60{3}/d; s/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

links=0 broken=0
while IFS=: read -r page target; do
    file=${target%%#*}
    file=$(dirname "$page")/${file:-$(basename "$page")}
    links=$((links + 1))
    if [[ ! -e $file ]] || { [[ $target == *#* ]] && ! grep -qxF "${target#*#}" <(anchors "$file"); }; then
        echo "$page: nothing at $target"
        broken=1
    fi
done < <(grep -oP '\]\(\K(?!https?:)[^)]+' README.md CHANGELOG.md api/README.md docs/*.md)

for page in CHANGELOG.md docs/*.md; do
    grep -qF "| [" <(grep -F "]($page) |" README.md) || { echo "the README's tables lack $page" && broken=1; }
done
((links > 50 && !broken))
