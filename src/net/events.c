/* Watching descriptors with epoll. */
#include "net/events.h"

#include "base/clock.h"
#include "base/diagnostic.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct events foreground, background;

/* By descriptor, whether it is in one of those. Only the pages that are used exist. */
static bool is_watched[1 << 16];

static void note(const struct events *set, const struct watch *watch, bool is_in_set)
{
    if ((set == &foreground || set == &background) && (size_t)watch->descriptor < COUNT_OF(is_watched))
        is_watched[watch->descriptor] = is_in_set;
}

void events_drop_network(void)
{
    for (bool *at = is_watched; (at = memchr(at, true, (size_t)(is_watched + COUNT_OF(is_watched) - at)));) {
        int socket = (int)(at - is_watched), domain = AF_UNIX, type = SOCK_STREAM, listens = false;
        getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
        if (domain != AF_UNIX || listens || type == SOCK_DGRAM)
            close(socket);
        *at = false;
    }
}

void events_open(struct events *set)
{
    set->descriptor = or_die(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor");
}

void events_close(struct events *set)
{
    close(set->descriptor);
}

static void control(struct events *set, int operation, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    or_die(epoll_ctl(set->descriptor, operation, watch->descriptor, &event), "watch a socket");
}

void events_add(struct events *set, struct watch *watch, uint32_t events)
{
    control(set, EPOLL_CTL_ADD, watch, events);
    note(set, watch, true);
}

void events_change(struct events *set, struct watch *watch, uint32_t events)
{
    control(set, EPOLL_CTL_MOD, watch, events);
}

/* Closing is not enough: a forked child may still have the descriptor. */
void events_remove(struct events *set, struct watch *watch)
{
    note(set, watch, false);
    control(set, EPOLL_CTL_DEL, watch, 0);
    for (int i = 0; i < set->batch_size; i++)
        if (set->batch[i].data.ptr == watch)
            set->batch[i].data.ptr = NULL;
}

static bool dispatch(struct events *set, int most, int limit_ms)
{
    bool moved = false;
    set->batch_size = epoll_wait(set->descriptor, set->batch, most, limit_ms);
    for (int i = 0; i < set->batch_size; i++) {
        struct watch *watch = set->batch[i].data.ptr;
        if (watch)
            moved |= watch->ready(watch, set->batch[i].events);
    }
    set->batch_size = 0;
    return moved;
}

bool events_dispatch(struct events *set)
{
    return dispatch(set, COUNT_OF(set->batch), 0);
}

void events_dispatch_next(struct events *set, int64_t deadline)
{
    dispatch(set, 1, (int)min64(max64(0, deadline - clock_nanoseconds()) / MILLISECOND + 1, INT_MAX));
}

bool events_wait(const struct events *set, int limit_ms)
{
    struct epoll_event event;
    return epoll_wait(set->descriptor, &event, 1, limit_ms) > 0;
}
