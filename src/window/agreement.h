/* How the members of a new window come to one result, so that all end up with it or all fail for one cause. */
#pragma once

#include "object/comm.h"

/* A failure that the others are yet to hear of. All zero if there is none. */
struct setup_error {
    int error_class;
    char text[256]; /* not MPI_MAX_ERROR_STRING, since the members may have different ABIs */
};

/* Keeps only the first. The text continues a sentence that begins with this rank and its host. */
void setup_error_set(struct setup_error *failure, int error_class, const char *format, ...) PRINTF_LIKE(3) COLD;

/* Collective: gives all the setback of the lowest rank that has one. If none has, it does agree_on_all with `all`,
 * unless that is null. */
int setup_error_agree(struct comm *comm, struct setup_error *failure, bool *all);

/* Collective: leaves `all` true only if it is true on every member. */
int agree_on_all(struct comm *comm, bool *all);
