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

/* Observed calls (base/call.h) number their sites from 1, in each process. A site is a place and the function called.
 */
typedef uint32_t site_id;
enum { NO_SITE };

/* The strings stay valid. NO_SITE is UNKNOWN_CALL in no file. */
struct call_site call_site_named(site_id site);

/* The highest number so far. */
site_id call_site_count(void);

/* Where an entry point was called from; all null if that was not recorded. */
struct call_origin {
    const void *return_address;
    const void *entry_point, *stack; /* a place in its code, and one at a fixed distance below its frame */
};

/* For the thread that is in that call, with the library's lock. */
site_id call_site_number(const char *call, const struct call_origin *origin);

/* Whether one of MPI's own wrappers has made the call for the program. Only once its site has a number. */
bool call_site_is_wrapped(const struct call_origin *origin);

/* Whether this code, which lies in that file, is the library's or a wrapper's for Fortran. */
bool call_site_is_in_mpi(uintptr_t address, const char *file);
