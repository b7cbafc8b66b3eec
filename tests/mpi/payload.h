/* Message buffers whose every byte can be checked: the payload, the gaps of a strided layout and a guard behind. */
#pragma once

#include "../gpu/mirror.h"
#include "check.h"

#include <stdbool.h>
#include <string.h>

enum { GUARD_BYTES = 64, UNWRITTEN = 0xee };

/* One length for each way that a message may travel. */
static const int typical_lengths[] = {0, 1, 40, 1000, 8192, 20000, 300001};

struct payload {
    unsigned char *memory, *data; /* `data` is for MPI, and in the mirror */
    struct mirror mirror;
    int offset;
    size_t memory_bytes;
    int block, stride; /* bytes lie in blocks, `stride` apart */
    int count;
    MPI_Datatype type;
    bool is_from_mpi;
};

static inline unsigned char payload_byte(int key, int index)
{
    return (unsigned char)(((uint32_t)index + (uint32_t)key * 7919U) * 2654435761U >> 23);
}

/* Room for `length` bytes, `offset` bytes past an aligned address. With no gap it is described as MPI_BYTE. */
static inline struct payload payload_room(int length, int offset, int block, int gap)
{
    struct payload payload = {.block = block, .stride = block + gap, .count = length, .type = MPI_BYTE};
    int blocks = length / block;
    payload.memory_bytes = offset + (size_t)blocks * payload.stride + length % block + GUARD_BYTES;
    payload.memory = memset(test_allocate(payload.memory_bytes), UNWRITTEN, payload.memory_bytes);
    payload.mirror = mirror_any(payload.memory, payload.memory_bytes);
    payload.offset = offset;
    payload.data = mirror_at(payload.mirror, payload.memory + offset);
    if (gap) {
        MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_BYTE};
        MPI_Type_vector(blocks, block, payload.stride, MPI_BYTE, &parts[0]);
        MPI_Type_create_struct(2, (int[]){1, length % block}, (MPI_Aint[]){0, (MPI_Aint)blocks * payload.stride}, parts,
                               &payload.type);
        MPI_Type_commit(&payload.type);
        MPI_Type_free(&parts[0]);
        payload.count = 1;
    }
    return payload;
}

/* Moves it to memory from MPI_Alloc_mem, which other ranks may map. */
static inline struct payload payload_share(struct payload payload)
{
    struct payload shared = payload;
    if (payload.mirror.kind != ON_HOST)
        return payload;
    MPI_Alloc_mem((MPI_Aint)payload.memory_bytes, MPI_INFO_NULL, &shared.memory);
    memcpy(shared.memory, payload.memory, payload.memory_bytes);
    shared.data = shared.memory + payload.offset;
    shared.mirror = mirror_of(shared.memory, shared.memory_bytes, ON_HOST);
    shared.is_from_mpi = true;
    free(payload.memory);
    return shared;
}

static inline struct payload payload_plain(int length)
{
    return payload_room(length, 0, length + 1, 0);
}

/* Writes the first `length` bytes of the message that `key` stands for. */
static inline struct payload payload_fill(struct payload payload, int key, int length)
{
    unsigned char *block = payload.memory + payload.offset;
    for (int done = 0; done < length; block += payload.stride)
        for (int i = 0; i < payload.block && done < length; i++)
            block[i] = payload_byte(key, done++);
    mirror_push(payload.mirror);
    return payload;
}

static inline struct payload payload_message(int key, int length)
{
    return payload_fill(payload_plain(length), key, length);
}

/* Overwrites it first, so that a library that still reads the buffer delivers wrong bytes. */
static inline void payload_free(struct payload payload)
{
    if (payload.type != MPI_BYTE)
        MPI_Type_free(&payload.type);
    explicit_bzero(payload.memory, payload.memory_bytes);
    mirror_push(payload.mirror);
    mirror_free(payload.mirror);
    if (payload.is_from_mpi)
        MPI_Free_mem(payload.memory);
    else
        free(payload.memory);
}

/* Checks that it holds `length` bytes of message `key` and that nothing else was written, and frees it. */
static inline void payload_consume(struct payload payload, int key, int length)
{
    struct payload expected = payload;
    expected.memory = memset(test_allocate(payload.memory_bytes), UNWRITTEN, payload.memory_bytes);
    expected.mirror.kind = ON_HOST;
    mirror_pull(payload.mirror);
    payload_fill(expected, key, length);
    if (memcmp(payload.memory, expected.memory, payload.memory_bytes) != 0)
        for (size_t i = 0; i < payload.memory_bytes; i++)
            CHECK(payload.memory[i] == expected.memory[i],
                  "byte %td of message %d (%d bytes in blocks of %d, %d apart) is %#x, not %#x",
                  (ptrdiff_t)i - payload.offset, key, length, payload.block, payload.stride, payload.memory[i],
                  expected.memory[i]);
    free(expected.memory);
    payload_free(payload);
}

static inline void send_message(int key, int length, int destination, int tag)
{
    struct payload payload = payload_message(key, length);
    MPI_Send(payload.data, length, MPI_BYTE, destination, tag, MPI_COMM_WORLD);
    payload_free(payload);
}

#define CHECK_STATUS(status, source, tag, bytes) check_status_at(__FILE__, __LINE__, status, source, tag, bytes)

static inline void check_status_at(const char *file, int line, const MPI_Status *status, int source, int tag, int bytes)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    check_equal_at(file, line, "the source", status->MPI_SOURCE, source);
    check_equal_at(file, line, "the tag", status->MPI_TAG, tag);
    check_equal_at(file, line, "the count", count, bytes);
}

static inline void receive_message(int key, int length, int source, int tag)
{
    struct payload payload = payload_plain(length);
    MPI_Status status;
    MPI_Recv(payload.data, length, MPI_BYTE, source, tag, MPI_COMM_WORLD, &status);
    CHECK_STATUS(&status, source, tag, length);
    payload_consume(payload, key, length);
}

static inline int next_rank(void)
{
    return (world_rank + 1) % world_size;
}

static inline int previous_rank(void)
{
    return (world_rank + world_size - 1) % world_size;
}

static inline bool message_waits(int source, int tag)
{
    int found;
    MPI_Iprobe(source, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return found;
}
