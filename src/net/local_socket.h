/* Abstract Unix sockets between one user's processes. Any user can list their names, connect to them, and take a name
 * that is free, so both ends check the other's uid. A function that makes a socket gives it, or -1 with errno set: to
 * EACCES if the other end is another user's. `type` and `flags` are as for socket and accept4. */
#pragma once

#include <sys/socket.h>

int local_listen(const char *name, int type);

/* The caller may pass descriptors only once it has been answered. */
int local_accept(int listener, int flags);

/* A blocking one waits so long for room in the listener's queue, or with 0 for ever. A full queue is EAGAIN. */
int local_dial(const char *name, int type, int timeout_seconds);

/* The pid at the other end of any Unix socket, or -1 if that process is another user's. */
pid_t local_peer(int socket);
