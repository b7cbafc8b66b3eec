/* The leader of a group: a thread in the first member to come, which does for the others what an agent would.
 * Every member has a stream of control messages to it, the leader's own process too. */
#pragma once

#include "bootstrap/survival/directory.h"
#include "job/link.h"
#include "net/control_socket.h"

enum {
    GROUP_SIZE_LIMIT = 8192, /* the leader holds a socket for each member */
    GROUP_NAME_LIMIT = 80    /* with a uid, it must fit the name of a Unix socket */
};

struct group_request {
    uint64_t host_identity;
    int64_t time_left;  /* nanoseconds that it will still wait; negative for no limit */
    int32_t size, rank; /* -1 for any */
    int32_t pid, timeout;
    char name[GROUP_NAME_LIMIT + 8], host[64];
    bool is_fault_tolerant;
    struct rank_entry entry; /* for the directory of such a group */
};

pass_function pass_group_request;

/* The answer is the map, any directory, and then a CONTROL_WELCOME with the member's rank, the count of hosts and the
 * job's id. */
bool leader_send_request(struct control_stream stream, const struct group_request *request);

/* Takes over the listener, and returns the stream of this process, which has then made its request. */
struct control_stream leader_start(int listener, const uint8_t *key, const struct group_request *own);

/* Waits until that stream is closed, and no member has MPI in use. */
void leader_finish(void);

/* Finds the leader, which is the first to take the group's name. Returns a stream to it, on which the request has been
 * made; or one with no socket and errno set, if it is worth another try. */
struct control_stream election_hold(struct group_request *request, bool *leads);
