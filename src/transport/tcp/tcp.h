/* The TCP transport: frames over a connection on which the handshake is done. If it is encrypted, the frames are one
 * stream of bytes that is cut into records without regard to them, and the goodbye is the frame that proves its end. */
#pragma once

#include "net/events.h"
#include "net/record.h"
#include "transport/core/link.h"
#include "transport/core/service.h"

#include <netinet/in.h>

/* A frame up to this long is passed on whole. A longer one was lent, and is landed or passed on in such pieces. */
enum { TCP_FRAME_BYTES = SOCKET_FRAME_BYTES };
enum { TCP_BUFFER_BYTES = 8 * TCP_FRAME_BYTES, TCP_SPARE_BUFFERS = 4, TCP_GOODBYE = 1 };

struct tcp_header {
    uint32_t length, flags;
    struct frame_header frame;
};

/* A connection holds a buffer only while there are bytes in it. */
struct tcp_buffer {
    char *bytes;
    size_t start, end;
};

struct tcp {
    struct list all, unflushed, leaving;
    struct link *link;
    struct in6_addr address;   /* of the peer, for messages */
    struct watch data, hangup; /* in the foreground and the background */
    int error;                 /* of a write; it takes effect when the reader finds the end */
    bool closing, sent_goodbye, got_goodbye;

    struct tcp_buffer sealed_output, output; /* records, and the frames that follow them */
    const char *lent;                        /* follows `output` */
    size_t lent_bytes;
    bool is_full, is_unconfirmed, expects_burst;
    unsigned burst, cautious_bursts;
    int64_t last_commit;
    int64_t bytes_until_reno; /* positive while the connection uses BBR */

    struct tcp_buffer sealed_input, input;
    struct frame_header long_frame;
    size_t long_bytes_left;
    char *landing, *landing_start;

    struct records records;
};

/* tcp_stop leaves it as it was at first. */
struct tcp_state {
    struct list connections, unflushed, leaving;
    struct tcp *latest; /* the connection that was last read from */
    struct timer health_check, delivery_check;
    char *spare_buffers[TCP_SPARE_BUFFERS];
    int spare_count;
};

extern HIDDEN struct tcp_state tcp_state;

/* Sets the options that every connection has. */
void tcp_configure(int socket);

void tcp_adopt(struct link *link, int socket, const struct session_keys *keys);
void tcp_hang_up(struct link *link);

/* Closes the link's connection at once, if it has one. Nothing then refers to the program's buffers. */
void tcp_drop(struct link *link);

/* Hangs up before a possible exit. The connection is among the `leaving` until the peer's kernel has all of its
 * bytes: closing a socket with unread input resets the connection, which destroys what has not been acknowledged. */
void tcp_take_leave(struct link *link);

/* Writes what waits in the connections' buffers, and says whether anything left. */
bool tcp_flush(void);
bool tcp_is_flushed(void);

/* Reads from `latest`, which must not be null. That saves asking epoll. */
bool tcp_poll_latest(void);

/* Says goodbye on every connection, and waits until the peers' kernels have all that was sent. */
void tcp_stop(void);

/* The rest is for this folder. */

void tcp_buffer_ensure(struct tcp_buffer *buffer);
void tcp_buffer_release_if_empty(struct tcp_buffer *buffer);

extern HIDDEN const struct transport tcp_transport;

/* Writes what it can, and says whether anything left. */
bool tcp_write(struct tcp *tcp);

/* Call when `is_full` or `got_goodbye` has changed. */
void tcp_update_watch(struct tcp *tcp);

enum { TCP_NOTHING_READ = -1 };

/* Reads once, and passes on the frames that are complete. Gives 0, TCP_NOTHING_READ, or an errno: EBADMSG
 * for a record that fails authentication. */
int tcp_read(struct tcp *tcp);
