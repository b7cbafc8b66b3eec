/* Buffered sends, and the buffers that a program attaches for them. */
#pragma once

#include "message/core/peer.h"

/* These take the place where the process, a communicator or a session keeps its buffer. */
int send_buffer_attach(struct send_buffer **place, void *memory, int64_t size);
int send_buffer_detach(struct send_buffer **place, void *memory_out, int64_t *size);
int send_buffer_flush(struct send_buffer **place);
void send_buffer_flush_nonblocking(struct send_buffer **place, struct request **request);

/* Detaches the buffer, if there is one, when the program frees its communicator or finalizes its session. */
int send_buffer_release(struct send_buffer **place);

/* Frees the record of a buffer that the program left attached, without waiting for its messages. */
void send_buffer_discard(struct send_buffer **place);

/* Waits for the messages that were sent on `comm`, or if that is null on the communicators of `session`, whichever
 * buffer holds them. The null session is the world model. */
void buffered_await(const struct comm *comm, const struct session *session);

int buffered_send(struct comm *comm, int peer_number, struct envelope envelope, const void *base, struct datatype *type,
                  int64_t bytes);
