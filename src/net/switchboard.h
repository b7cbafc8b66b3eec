/* Serves many streams of notes from one thread, and never waits for any of them. A guest is heard only once it has
 * proved the key or, on a Unix socket, shown our uid. */
#pragma once

#include "base/list.h"
#include "job/job.h"
#include "net/note.h"

enum {
    SWITCHBOARD_UNPROVED_LIMIT = 256,  /* the oldest makes way for a new one, so silence starves nobody */
    SWITCHBOARD_OUTPUT_LIMIT = 8 << 20 /* bytes that a guest leaves unread; all cards of the largest group fit */
};

struct guest;

struct switchboard {
    int listener;       /* non-blocking, or -1 */
    const uint8_t *key; /* null for a Unix socket */
    int guest_limit;
    /* `state` is the callee's, and null at first. */
    void (*heard)(struct guest *guest, void **state, const struct note *note);
    void (*parted)(void *state); /* if that is not null */

    int events, proved_count, unproved_count;
    struct list proved, unproved;
};

/* The members down to `parted` must be set. */
void switchboard_open(struct switchboard *board);
void switchboard_stop_listening(struct switchboard *board);
void switchboard_close(struct switchboard *board);

/* Takes in a socket that needs no proof. */
struct guest *switchboard_admit(struct switchboard *board, int socket, void *state);

/* Sleeps until the deadline or until something happens, and handles that. */
void switchboard_turn(struct switchboard *board, int64_t deadline);

void guest_send(struct guest *guest, int kind, int value, const void *bytes, size_t length);

int guest_socket(const struct guest *guest);

/* It is parted from in a later turn. */
void guest_dismiss(struct guest *guest);

/* Listens on the first free TCP port of the range, which it writes into `address`. -1, with errno set, if it cannot. */
int switchboard_listen(struct sockaddr *address, socklen_t length, int first_port, int last_port);

/* What a process on another host needs to call a switchboard. */
struct post {
    char host[sizeof job.host], port[8];
    uint8_t key[KEY_BYTES];
};

/* As switchboard_listen, on every address of this host. It draws a new key. */
int switchboard_open_post(struct post *post, int first_port, int last_port);
