#!/bin/bash
# The layering check refuses each kind of wrong include, a cycle, a tag with two meanings, and a private name.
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
    'launcher/root "object/comm.h"' 'message/core "message/p2p/send.h"' 'collective "transport/shm/shm.h"' \
    'unheard_of "base/list.h"'; do
    if passes "${wrong% *}" "${wrong#* }"; then
        echo "Not refused: $wrong"
        exit 1
    fi
done

# refuses PATTERN ONE OTHER: two headers with these contents.
refuses() {
    passes base '<stdio.h>'
    echo "$2" >src/base/one.h
    echo "$3" >src/base/other.h
    "$SOURCE/.ci/layers.py" src 2>err && exit 1
    grep -q "$1" err
}

refuses 'include each other' '#include "base/other.h"' '#include "base/one.h"'
refuses 'the tag twice is also defined' 'struct twice { int a; };' 'enum twice { B };'
refuses 'shm_host is private to transport/' 'void *segment = &shm_host;' ''
