/* The server's protocol: names and their values. It owns no socket: it turns a request into an answer.
 * A request's bytes are a name and, to publish, a zero and a value. An answer's `value` is a server_result, and its
 * bytes are the value that was looked up, or the cause of SERVER_FAILED. */
#pragma once

#include "base/list.h"
#include "names/names.h"
#include "names/server_client.h"
#include "net/control.h"

enum { DIRECTORY_NAMES_LIMIT = 65536 }; /* at most about 130 MiB */

struct directory {
    void *tree;
    int count;
};

/* `published` is the asker's own list, empty at first. */
struct control_message directory_answer(struct directory *directory, struct list *published,
                                        const struct control_message *request);
void directory_forget(struct directory *directory, struct list *published);
