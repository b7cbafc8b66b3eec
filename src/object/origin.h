/* For checking mode: which calls have made the handles that the program holds. Most objects have one handle, and keep
 * its origin themselves. A group, a datatype, an error handler or `finished_send` may be handed out many times, under
 * the same handle. The variable that the program gives then tells which of them it frees, if anything does. */
#pragma once

#include "base/settings.h"
#include "object/object.h"

static inline bool origins_are_kept(void)
{
#ifdef WITHOUT_DESCRIPTORS
    return false;
#else
    return unlikely(settings.check);
#endif
}

/* The current call has stored the object's handle in `variable`. `sort` is kept for the caller. */
void origin_add(struct object *object, const void *variable, unsigned sort);

/* The program has given up the handle in `variable`. Returns its origin; all zeros if that is not known. */
struct origin origin_remove(struct object *object, const void *variable);

/* The handles of an object that the same call has made. */
struct origin_share {
    struct origin origin;
    int64_t count;
    uintptr_t lowest, highest; /* of their variables */
};

struct shared_origins {
    const struct object *object;
    int64_t held; /* less than the shares' sum, if it is not known which of them were freed */
    int count;
    struct origin_share shares[];
};

/* Forgets the object's origins, and returns them for the caller to free. Null if it has none. */
struct shared_origins *origins_take(struct object *object);
