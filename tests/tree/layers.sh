#!/bin/bash
# The layering check refuses each kind of wrong include.
set -eu

passes() {
    rm -rf src && mkdir -p "src/$1"
    echo "#include $2" >"src/$1/file.c"
    "$SOURCE/.ci/layers.py" src
}

passes message '"base/list.h"'
passes message '<sys/mman.h>'
passes launcher/redirect '"job/job.h"'
for wrong in 'base "job/job.h"' 'base <job/job.h>' 'base "../job/job.h"' 'window "file/file.h"' \
    'launcher "object/comm.h"' 'unheard_of "base/list.h"'; do
    if passes "${wrong% *}" "${wrong#* }"; then
        echo "Not refused: $wrong"
        exit 1
    fi
done
