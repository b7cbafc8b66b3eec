/* Socket calls that several layers need. Those that can fail do so as system calls do, with errno set. */
#pragma once

#include <ifaddrs.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum { NO_DESCRIPTOR = -1, LOST_DESCRIPTOR = -2 };

/* As send, without SIGPIPE. On a Unix socket, a descriptor other than NO_DESCRIPTOR goes with the bytes. */
ssize_t socket_send(int socket, const void *bytes, size_t length, int descriptor, int flags);

/* As recv. Gives the descriptor that came with the bytes, NO_DESCRIPTOR, or LOST_DESCRIPTOR if this process had no room
 * for it. With a null `descriptor`, none is taken. */
ssize_t socket_receive(int socket, void *bytes, size_t length, int *descriptor, int flags);

/* Sleeps until poll reports one of `events`. The deadline is a time of clock.h, or INT64_MAX. */
bool socket_await(int socket, short events, int64_t deadline);

/* The errno with which a non-blocking connect has ended, or 0. */
int socket_error(int socket);

/* Closes a socket that is of no use, and returns -1 with errno set to `error`. */
int socket_discard(int socket, int error);

enum { KEEPALIVE_PROBES = 3 };

/* Makes a TCP socket send without delay, and probe its peer when idle: first after `idle_seconds`, then at intervals.
 */
void socket_configure_tcp(int socket, int idle_seconds, int interval_seconds);

/* A non-blocking listener at `address`, on a free TCP port of the range, which is written into `address`. The search
 * starts `skip` ports into the range and wraps around. Port 0 means any. A full range is EADDRINUSE. */
int socket_listen(struct sockaddr *address, socklen_t length, int first_port, int last_port, int skip);

/* The same on every address of this host: IPv4 and, if the kernel has it, IPv6. */
int socket_listen_anywhere(int first_port, int last_port, int skip, uint16_t *port);

/* Whether the numeric address is on one of the interfaces, which getifaddrs has listed. Several hosts may have the same
 * address, such as that of a bridge for containers. A call to it stays on the caller's host, where any user could take
 * it and relay the proofs. So a caller tries the addresses of its own host last. */
bool address_is_own(const struct ifaddrs *interfaces, const char *address);
