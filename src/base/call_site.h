/* Which MPI call this thread is in, and where the program made it. It is read from the stack, so calls pay nothing. */
#pragma once

#include "base/compiler.h"

#define UNKNOWN_CALL "an MPI call"

struct call_site {
    const char *call;
    const char *file; /* the program or library; empty if unknown */
    uint64_t offset;  /* as addr2line takes it */
};

/* The strings are valid until the next call. */
struct call_site call_site_find(void);
