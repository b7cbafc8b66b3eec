/* The listening end of many handshakes at once. */
#include "net/acceptor.h"

#include "base/memory.h"
#include "base/process.h"
#include "net/handshake_io.h"
#include "net/socket.h"

#include <errno.h>
#include <unistd.h>

struct unproved_caller {
    struct list link;
    struct watch watch;
    struct acceptor *acceptor;
    struct caller_queue *queue;
    struct handshake handshake;
    int descriptor;
};

static void dequeue(struct unproved_caller *caller)
{
    list_remove(&caller->link);
    caller->queue->count--;
}

/* Admits the caller, or hangs up on it. */
static void finish(struct unproved_caller *caller, bool is_proved)
{
    dequeue(caller);
    events_remove(caller->acceptor->events, &caller->watch);
    if (is_proved)
        caller->acceptor->admit(caller->acceptor, caller->watch.descriptor, &caller->handshake, caller->descriptor);
    else
        close(caller->watch.descriptor);
    if (caller->descriptor >= 0)
        close(caller->descriptor);
    free(caller);
}

static bool evict_oldest(struct caller_queue *queue)
{
    if (!queue->count)
        return false;
    struct unproved_caller *oldest = CONTAINER_OF(queue->callers.next, struct unproved_caller, link);
    handshake_write_verdict(oldest->watch.descriptor, HANDSHAKE_LATER);
    finish(oldest, false);
    return true;
}

static bool evict_any(struct acceptor *acceptor)
{
    return evict_oldest(&acceptor->silent) || evict_oldest(&acceptor->challenged);
}

static void enqueue(struct unproved_caller *caller, struct caller_queue *queue)
{
    if (queue->count == queue->limit)
        evict_oldest(queue);
    caller->queue = queue;
    list_append(&queue->callers, &caller->link);
    queue->count++;
}

static bool on_bytes(struct watch *watch, uint32_t events UNUSED)
{
    struct unproved_caller *caller = CONTAINER_OF(watch, struct unproved_caller, watch);
    int error = handshake_read(&caller->handshake, watch->descriptor, &caller->descriptor);
    handshake_write(&caller->handshake, watch->descriptor, NO_DESCRIPTOR);
    if (error || caller->handshake.stage == HANDSHAKE_DONE) {
        finish(caller, !error);
    } else if (caller->handshake.stage == AWAITS_PROOF && caller->queue == &caller->acceptor->silent) {
        dequeue(caller);
        enqueue(caller, &caller->acceptor->challenged);
    }
    return true;
}

void acceptor_open(struct acceptor *acceptor)
{
    acceptor->silent = (struct caller_queue){LIST_EMPTY(acceptor->silent.callers), 0, ACCEPTOR_QUEUE_LIMIT};
    acceptor->challenged = (struct caller_queue){LIST_EMPTY(acceptor->challenged.callers), 0,
                                                 ACCEPTOR_QUEUE_LIMIT + acceptor->expected_callers};
}

bool acceptor_take(struct acceptor *acceptor, int socket)
{
    if (socket < 0)
        return (errno != EMFILE && errno != ENFILE) || more_descriptors() || evict_any(acceptor);
    struct unproved_caller *caller = allocate_zeroed(1, sizeof *caller);
    *caller = (struct unproved_caller){.watch = {socket, on_bytes}, .acceptor = acceptor, .descriptor = NO_DESCRIPTOR};
    handshake_start_listener(&caller->handshake, acceptor->key, acceptor->name);
    caller->handshake.choose_key = acceptor->choose_key;
    enqueue(caller, &acceptor->silent);
    events_add(acceptor->events, &caller->watch, EPOLLIN);
    return true;
}

void acceptor_close(struct acceptor *acceptor)
{
    while (evict_any(acceptor))
        continue;
}
