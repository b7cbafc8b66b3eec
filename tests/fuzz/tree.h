/* Playing the other nodes of mpiexec's tree. */
#pragma once

#include "fuzz/mocks.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* A message as a piece has it, before its bytes. It gets its length from the piece, so it outlives mutations. */
struct frame_start {
    uint8_t kind, line; /* the latter: which of several it comes on */
    int16_t host;
    int32_t rank, value;
};

/* Writes the rest of the piece as a message. */
void send_frame(int socket, struct frame_start start, struct bytes piece);
void send_greeting(int socket);

/* With the cut that ends the piece. */
void put_tree_frame(struct frame_start start, const void *bytes, size_t length);
void put_tree_object(struct frame_start start, pass_function *pass, const void *object);

/* Of six ranks, in turns on three hosts. */
struct launch plain_launch(void);

/* The part for the second host. The caller frees it. */
struct bytes encode_launch(const struct launch *launch);
