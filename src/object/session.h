/* The session record. src/runtime/ starts and ends sessions. */
#pragma once

#include "object/object.h"

struct session {
    struct object object;
    struct send_buffer *send_buffer;
    int thread_level;
    char *memory_kinds; /* those that its info asked for; or null */
};
