#!/bin/bash
# Chromium draws the page of mpiexec --report at 2 to 4,096 ranks, wide and narrow; hovering and zooming find one rank
# among them all, and the program's names stay text.
# marks: soak
# seconds: 180
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/page.bash
source "$(dirname "$0")/page.bash"
command -v chromium >/dev/null || skip "there is no chromium"

# sees PAGE WIDTH CONDITION: the last is in Python, about the fields of page-probe.js.
sees() {
    { cat "$1" && echo '<script>' && cat "$SOURCE/tests/launcher/page-probe.js" && echo '</script>'; } >probed.html
    exits 0 "$SOURCE/tests/launcher/browser" --enable-logging=stderr --window-size="$2,900" --dump-dom "file://$PWD/probed.html"
    ! grep 'CONSOLE.*probed.html' err || fail "the browser has complained of $1"
    mv out dom
    exits 0 python3 -c 'import html, json, re, sys
globals().update(json.loads(html.unescape(re.search("id=\"seen\"[^>]*>(.*)</pre>", open("dom", encoding="utf-8").read())[1])))
assert not injected and not broken and not overflows and elements < 10000, (injected, broken, overflows, elements)
assert not re.search("NaN|undefined", text + str(time + map + sizes)) and (time, map) == (timeAgain, mapAgain)
assert eval(sys.argv[1]), text' "$3"
}

exits 0 mpiexec --report traffic.html -n 4 "$paged" traffic
sees traffic.html 1280 'len(time) == 4 and len(map) == 12 and any("3,001 bytes in 4 messages" in tip for tip in map)'
write_names
sees names.html 500 'text.count("</script><!--<img id=evil>") >= 2 and "MPI profile of <b>\\xff" in text'
exits 3 mpiexec --report failed.html -n 1 sh -c 'exit 3'
sees failed.html 500 '"There is no profile" in text and "status 3" in text'

exits 0 "$PROGRAMS/../unit/page" keep
found='len(time) <= 64 and any(tip.startswith("rank 777 on") for tip in timeZoomed) and "for rank 777" in text'
for ranks in 1000 4096; do
    sees "sparse-$ranks.html" $((ranks == 1000 ? 500 : 1280)) \
        "$found"' and any(re.match("From rank 777 .* to rank 5 .*\n1,000,000,007 bytes", tip) for tip in mapZoomed)'
done
sees dense-1000.html 1280 "$found"' and any("777 → 5, 1,000,000,007 bytes" in tip for tip in map)'
