/* A rank keeps a memory file open that is named after its pid and its launcher's variables. A mark in the environment
 * would not do: setting it is unsafe among threads, and Python's copy of the environment would lack it. An abstract
 * socket of that name serves those that may not read its descriptors; it is not enough, as another user could take it.
 */
#include "bootstrap/pmi/rank_claim.h"

#include "base/process.h"
#include "base/shared_file.h"
#include "base/text.h"
#include "net/local_socket.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LABEL_BYTES = 64 };

static int file = -1, listener = -1;

static void write_label(const struct pmi_client *pmi, pid_t holder, char label[static LABEL_BYTES])
{
    uint64_t digest = 0;
    for (size_t i = 0; i < COUNT_OF(pmi->variables) && pmi->variables[i]; i++)
        for (const char *letter = getenv(pmi->variables[i]); letter && *letter; letter++)
            digest = mix64(digest + i + ((uint64_t)*letter << 8));
    (void)snprintf(label, LABEL_BYTES, "tutti-rank-%d-%016" PRIx64, holder, digest);
}

static bool has_socket(pid_t holder, const char *label)
{
    int connection = local_dial(label, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return false;
    bool held = local_peer(connection) == holder;
    close(connection);
    return held;
}

static bool has_file(pid_t holder, const char *label)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/fd", holder);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return false;
    bool held = shared_file_find(descriptors, label);
    closedir(descriptors);
    return held;
}

static bool is_held_by(const struct pmi_client *pmi, pid_t holder)
{
    char label[LABEL_BYTES];
    write_label(pmi, holder, label);
    return has_socket(holder, label) || has_file(holder, label);
}

/* A Hydra that a rank starts may give its own ranks the same variables. It is the one that made their socket. */
static pid_t maker_of_descriptor(void)
{
    int64_t descriptor;
    const char *text = getenv("PMI_FD");
    return text && text_to_integer(text, 0, INT_MAX, &descriptor) ? local_peer((int)descriptor) : -1;
}

bool rank_claim_is_taken(const struct pmi_client *pmi)
{
    pid_t launcher = maker_of_descriptor();
    for (pid_t ancestor = getppid(); ancestor > 0; ancestor = process_status(ancestor, "PPid:")) {
        if (is_held_by(pmi, ancestor))
            return true;
        if (ancestor == launcher)
            break;
    }
    return is_held_by(pmi, getpgrp()); /* A command in the background has lost its parent. */
}

void rank_claim_take(const struct pmi_client *pmi)
{
    char label[LABEL_BYTES];
    write_label(pmi, getpid(), label);
    file = shared_file_create(label);
    listener = local_listen(label, SOCK_STREAM);
}

void rank_claim_leave(void)
{
    if (file >= 0)
        close(file);
    if (listener >= 0)
        close(listener);
    file = listener = -1;
}
