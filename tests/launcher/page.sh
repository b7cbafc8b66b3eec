#!/bin/bash
# The page of mpiexec --report names the late rank, counts the bytes of each pair, and keeps the program's names as text.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/page.bash
source "$(dirname "$0")/page.bash"
mpiexec --report=none.html true 2>&1 | grep -q 'minimal build' && skip "the minimal build writes no page"

exits 0 mpiexec --report late.HTML -n 4 "$paged" late
err_matches -E '^tutti: report: 4 ranks'
page_holds late late.HTML
exits 0 mpiexec --check --report=duplicate -n 4 "$paged" duplicate
page_holds duplicate duplicate
exits 0 mpiexec -genvnone -n 4 --report=traffic "$paged" traffic
page_holds traffic traffic
write_names
page_holds names names.html

exits 3 mpiexec --report failed.htm -n 1 sh -c 'exit 3'
page_holds empty failed.htm
exits 0 mpiexec -n 1 --report echo a.html
prints a.html
refuses 1 "cannot write the report 'no/page.html': No such file" mpiexec --report no/page.html -n 1 touch started
refuses 1 "takes the name of a file" mpiexec --report=false -n 1 touch started
[[ ! -e started && ! -e a.html ]] || fail "a job has started, or an argument was taken for the page"
exits 1 mpiexec --report=/dev/full -n 1 true
err_matches -F "cannot write the report '/dev/full': No space"
