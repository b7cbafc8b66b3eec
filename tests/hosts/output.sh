#!/bin/bash
# On other hosts too, no output is lost, and detached helpers outlive only a good job.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
# shellcheck source=tests/launcher/output.bash
source "$(dirname "$0")/../launcher/output.bash"

make_hosts 2
placing=(--set fan_out=1 -host 'h1,h2' -n 2) # so that h2 is behind a relay

loses_no_lines "${placing[@]}"
judges_leftovers "${placing[@]}"
all_held
eventually nothing_runs
