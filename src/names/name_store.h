/* The store of published names, in `tutti server` and in mpiexec's root. It owns no socket: it turns a request, which
 * is a CONTROL_NAME, into a CONTROL_NAME_ANSWER. */
#pragma once

#include "base/list.h"
#include "net/control.h"

enum { NAME_BYTES = 1024 }; /* of a name or its value, with the final zero */
enum name_verb { NAME_PUBLISH, NAME_UNPUBLISH, NAME_LOOKUP };

enum name_result {
    NAME_OK,
    NAME_UNKNOWN, /* nobody has published it or, for unpublishing, the asker has not */
    NAME_TAKEN,
    NAME_FAILED, /* past a limit, or the store cannot be reached */
};

struct name_store {
    int limit; /* on the count of names; 0 for none */
    int count;
    void *tree;
};

/* Makes a request in `bytes`. Only NAME_PUBLISH reads the value. */
struct control_message name_request(enum name_verb verb, const char *name, const char *value,
                                    char bytes[static 2 * NAME_BYTES]);

/* `published` lists the asker's own names, and is empty at first. The answer's bytes last until the next call. */
struct control_message name_store_answer(struct name_store *store, struct list *published,
                                         const struct control_message *request);
void name_store_forget(struct name_store *store, struct list *published);
