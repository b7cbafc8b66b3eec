#!/bin/bash
# mixed-long.sh RANKS:PROGRAM...: mixed.sh, with each program placed in both ways.
# seconds: 300
# marks: soak
BOTH=1 exec bash "$(dirname "$0")/mixed.sh" "$@"
