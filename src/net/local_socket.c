/* Abstract Unix sockets, and the check that the other end is the same user. */
#include "net/local_socket.h"

#include "net/socket.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    size_t length = strnlen(name, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

pid_t local_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() ? peer.pid : -1;
}

/* Closing a socket closes the descriptors that wait in it, and their sender can make that block. Kernels before 6.16
 * cannot refuse them. */
static void allow_descriptors(int connection, int allowed)
{
    setsockopt(connection, SOL_SOCKET, SO_PASSRIGHTS, &allowed, sizeof allowed);
}

int local_listen(const char *name, int type)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int listener = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return -1;
    allow_descriptors(listener, false);
    if (bind(listener, (struct sockaddr *)&address, length) != 0 || listen(listener, SOMAXCONN) != 0)
        return socket_discard(listener, errno);
    return listener;
}

int local_accept(int listener, int flags)
{
    int connection = (int)TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, flags | SOCK_CLOEXEC));
    if (connection < 0)
        return -1;
    if (local_peer(connection) < 0)
        return socket_discard(connection, EACCES);
    allow_descriptors(connection, true);
    return connection;
}

int local_dial(const char *name, int type, int timeout_seconds)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int connection = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return -1;
    if (timeout_seconds)
        setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){timeout_seconds, 0}, sizeof(struct timeval));
    if (TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, length)) != 0)
        return socket_discard(connection, errno);
    return local_peer(connection) < 0 ? socket_discard(connection, EACCES) : connection;
}
