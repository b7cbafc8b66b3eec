/* Buffered sends, and the buffers that a program attaches for them. */
#pragma once

#include "message/core/peer.h"

/* These take the place where the process, a communicator or a session keeps its buffer. */
int send_buffer_attach(struct send_buffer **place, void *memory, int64_t size);
int send_buffer_detach(struct send_buffer **place, void *memory_out, int64_t *size);
int send_buffer_flush(struct send_buffer **place);
void send_buffer_flush_nonblocking(struct send_buffer **place, struct request **request);

/* Detaches the communicator's buffer, when the program frees the communicator. */
int send_buffer_detach_comm(struct comm *comm);

/* Frees the record of a buffer that the program left attached, without waiting for its messages. */
void send_buffer_discard(struct send_buffer **place);

/* These wait for the messages that were sent on the communicator, or on those of the session, whichever buffer holds
 * them. The null session is the world model. */
void buffered_await_comm(const struct comm *comm);
void buffered_await_session(const struct session *session);

int buffered_send(struct comm *comm, struct peer *peer, struct envelope envelope, const void *base,
                  struct datatype *type, int64_t bytes);
