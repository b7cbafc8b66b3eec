#!/bin/bash
# Debian's checker has no warning about the .deb.
# marks: soak
# seconds: 180
# shellcheck source=tests/tree/installed.bash
source "$(dirname "$0")/installed.bash"
needs lintian

pack DEB
exits 0 lintian --no-cfg --fail-on error,warning tutti_*.deb
