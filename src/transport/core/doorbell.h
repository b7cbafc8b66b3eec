/* The doorbell: one abstract datagram socket for each process, which those that share memory with it can ring. */
#pragma once

#include "base/compiler.h"

struct doorbell_name {
    char bytes[6];   /* a zero byte and five random hexadecimal digits */
    uint32_t key[2]; /* what a ring consists of */
};

/* A ring makes the foreground set of events ready. */
void doorbell_open(void);
void doorbell_close(void);

/* So does the passing of this time, which must be positive. It replaces any earlier alarm. */
void doorbell_set_alarm(int64_t nanoseconds);

struct doorbell_name doorbell_own_name(void);

void doorbell_ring(const struct doorbell_name *name);
