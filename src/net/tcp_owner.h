/* Asks the kernel about a TCP socket of this network namespace, which may be another process's. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include <linux/inet_diag.h>

/* `id` needs only its addresses and ports. False if there is no such connection. */
bool tcp_describe(uint8_t family, struct inet_diag_sockid id, struct inet_diag_msg *description);

/* For an IPv4 connection within this host: whether a process of this user holds its other end. */
bool tcp_peer_is_own(int connection);
