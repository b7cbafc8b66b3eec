#!/bin/bash
# The models hold in their larger forms, and each catches the faults that can be put into it.
# marks: soak
# seconds: 300
exec bash "$(dirname "$0")/check.sh" thoroughly
