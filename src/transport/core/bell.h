/* The doorbell: one abstract datagram socket for each process, which those that share memory with it can ring. */
#pragma once

#include "base/compiler.h"

struct bell_name {
    char bytes[6];  /* a zero byte and five random hexadecimal digits */
    uint8_t key[8]; /* what a ring consists of */
};

/* A thread of the program sleeps on the foreground set. Others must leave a ring to it: epoll would find nothing to
 * report and let it sleep on, and nobody rings twice. */
extern bool bell_has_sleeper;

/* A ring makes the foreground set of events ready. */
void bell_open(void);
void bell_close(void);

struct bell_name bell_own_name(void);

void bell_ring(const struct bell_name *name);
