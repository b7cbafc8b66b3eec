/* send and recv through the record layer, for control streams. The socket stays its owner's, who polls it as ever:
 * it is readable for as long as record_receive has bytes to give. Neither call waits.
 *
 * A null or zeroed `struct record_socket` is a plain stream. One thread may send while another receives. */
#pragma once

#include "net/record.h"

#include <sys/types.h>

/* The record that is under way. */
struct record_buffer {
    char *bytes;
    size_t length, done; /* of its data; of all of it, as far as it has crossed the socket */
};

struct record_socket {
    struct records records;
    struct record_buffer output, input;
    char header[RECORD_HEADER_BYTES]; /* of `input` */
    size_t unread;                    /* decrypted bytes at the end of `input` */
    bool is_damaged;
};

/* The keys are those of a handshake that is done. */
void record_socket_start(struct record_socket *stream, const struct session_keys *keys);

/* Frees the stream's memory and leaves it zeroed. It neither writes to the socket nor closes it. */
void record_socket_stop(struct record_socket *stream);

/* As send, without SIGPIPE. After EAGAIN, the next call must begin with the same bytes, and may have more. */
ssize_t record_send(struct record_socket *stream, int socket, const void *bytes, size_t length);

/* As recv, but the end of an encrypted stream is ECONNRESET, since it proves nothing. Bytes that fail authentication
 * give EBADMSG from then on; RECORD_TAMPERED has words for that. */
ssize_t record_receive(struct record_socket *stream, int socket, void *bytes, size_t length);
