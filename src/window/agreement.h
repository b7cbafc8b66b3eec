/* Makes the members of a new window all succeed, or all fail with the same error. */
#pragma once

#include "object/comm.h"

/* A local failure that the other members do not know of yet. All zero if there is none. */
struct setup_error {
    int error_class;
    char text[256]; /* not MPI_MAX_ERROR_STRING, since the members may have different ABIs */
};

/* Keeps only the first failure. The text is appended to "rank R on HOST ". */
void setup_error_set(struct setup_error *failure, int error_class, const char *format, ...) PRINTF_LIKE(3) COLD;

/* Collective: gives all members the failure of the lowest rank that has one. Without a failure, it leaves `*all` true
 * only if it is true on every member. `all` may be null. */
int setup_error_agree(struct comm *comm, struct setup_error *failure, bool *all);
