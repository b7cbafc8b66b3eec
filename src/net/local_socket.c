/* The guard on every Unix socket that has a name and takes connections. */
#include "net/local_socket.h"

#include "job/link.h"

#include <errno.h>
#include <string.h>
#include <sys/time.h>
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

static int discard(int line, int error)
{
    close(line);
    errno = error;
    return -1;
}

/* Closing a socket closes the descriptors that wait in it, and their sender can make that block. Kernels before 6.16
 * cannot refuse them. */
static void allow_descriptors(int line, int allowed)
{
    setsockopt(line, SOL_SOCKET, SO_PASSRIGHTS, &allowed, sizeof allowed);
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
        return discard(listener, errno);
    return listener;
}

int local_accept(int listener, int flags)
{
    int line = (int)TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, flags | SOCK_CLOEXEC));
    if (line < 0)
        return -1;
    if (link_peer(line) < 0)
        return discard(line, EACCES);
    allow_descriptors(line, true);
    return line;
}

int local_dial(const char *name, int type, int timeout_seconds)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int line = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (line < 0)
        return -1;
    if (timeout_seconds)
        setsockopt(line, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){timeout_seconds, 0}, sizeof(struct timeval));
    if (TEMP_FAILURE_RETRY(connect(line, (struct sockaddr *)&address, length)) != 0)
        return discard(line, errno);
    return link_peer(line) < 0 ? discard(line, EACCES) : line;
}
