/* Error handlers, for communicators, windows, files and sessions alike. */
#pragma once

#include "object/object.h"

/* A generic type for the handler functions of all four kinds of object. */
typedef void errhandler_function(void);

struct errhandler {
    struct object object;
    enum object_kind serves; /* OBJECT_NONE for a predefined one, which serves all */
    bool is_fortran;
    errhandler_function *function; /* null for a predefined one */
};

/* In force before MPI is initialized, and the first handler of the predefined communicators. */
struct errhandler *errhandler_initial(void);

void errhandler_create(enum object_kind serves, errhandler_function *function, struct errhandler **created);
void errhandler_set_fortran(struct errhandler *errhandler);
int errhandler_check(const struct errhandler *errhandler, enum object_kind kind);
int errhandler_set(struct object *object, struct errhandler *errhandler);
void errhandler_get(const struct object *object, struct errhandler **errhandler);

/* Calls the object's handler, or the initial one if `object` is null. If a constructor has failed, `object` is the
 * handler itself. A user's function runs without the lock, and may change the code, which is returned. */
int errhandler_invoke(struct object *object, int code, const char *call, const char *explanation);
