/* Where each rank of a job on several hosts listens for the others' failure detectors. One process compiles it, and all
 * get its bytes. */
#pragma once

#include "net/handshake.h"

enum { DIRECTORY_TEXT_BYTES = 72 }; /* a host's name, or a numeric address with its scope */

struct host_entry {
    char name[DIRECTORY_TEXT_BYTES], address[DIRECTORY_TEXT_BYTES];
};

/* What a rank contributes. */
struct rank_entry {
    struct host_entry host;
    int32_t port; /* 0 if it could not listen */
};

struct directory {
    uint8_t key[KEY_BYTES];
    struct host_entry hosts[]; /* a port of 16 bits for each rank follows */
};

size_t directory_bytes(int size, int host_count);

/* With a new key. The caller frees it. */
struct directory *directory_create(int size, int host_count);
void directory_enter(struct directory *directory, int host_count, int host, int rank, const struct rank_entry *entry);

static inline uint16_t *directory_ports(struct directory *directory, int host_count)
{
    return (uint16_t *)(void *)&directory->hosts[host_count];
}
