#!/bin/bash
# The page of mpiexec --report names the late rank across hosts, whose clocks are far apart.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/page.bash
source "$(dirname "$0")/../launcher/page.bash"
mpiexec --report=none.html true 2>&1 | grep -q 'minimal build' && skip "the minimal build writes no page"
ahead=(unshare --time --monotonic 5000 --fork)
"${ahead[@]}" true || skip "the kernel has no time namespaces"
make_hosts 2

exits 0 mpiexec --report late.html -host h1:2 -n 2 "$paged" late : -host h2:2 -n 2 "${ahead[@]}" "$paged" late
page_holds late late.html
