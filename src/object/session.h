/* The session record. src/runtime/ starts and ends sessions. */
#pragma once

#include "base/call_site.h"
#include "object/object.h"

struct thread_rules {
    int level;
    site_id site; /* of the call that set them; like the next, only in checking mode */
    void *main_thread;
};

struct session {
    struct object object;
    struct send_buffer *send_buffer;
    struct thread_rules threads;
    char *memory_kinds; /* those that its info asked for; or null */
};
