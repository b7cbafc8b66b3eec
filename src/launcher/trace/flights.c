/* A tree of the routes that have more sends than posts, or the reverse. It is as large as the job's own queues were. */
#include "launcher/trace/flights.h"

#include "base/memory.h"

#include <search.h>
#include <string.h>

struct flight_queue {
    struct flight_route route;
    struct flight *first, *last;
};

static void *queues;

static int compare_routes(const void *one, const void *other)
{
    return memcmp(one, other, offsetof(struct flight_route, tag) + sizeof(int));
}

static struct flight *take_first(struct flight_queue *queue)
{
    struct flight *flight = queue->first;
    queue->first = flight->next;
    if (!queue->first) {
        tdelete(queue, &queues, compare_routes);
        free(queue);
    }
    return flight;
}

/* The oldest flight that the other side has begun, or else a new one that waits for that side. */
static struct flight *pair(struct flight_route route, bool is_send)
{
    struct flight_queue fresh = {.route = route}, **place = tsearch(&fresh, &queues, compare_routes);
    if (!place)
        die_of_memory("a message in the timeline");
    if (*place == &fresh)
        *place = duplicate(&fresh, 1, sizeof fresh);
    struct flight_queue *queue = *place;
    if (queue->first && queue->first->is_sent != is_send)
        return take_first(queue);
    struct flight *flight = allocate_zeroed(1, sizeof *flight);
    *(queue->last ? &queue->last->next : &queue->first) = flight;
    return queue->last = flight;
}

void flights_send(struct flight_route route, struct moment sent)
{
    struct flight *flight = pair(route, true);
    flight->is_sent = true;
    flight->sent = sent;
    if (flight->is_dropped)
        free(flight);
}

struct flight *flights_post(struct flight_route route)
{
    return pair(route, false);
}

void flight_drop(struct flight *flight)
{
    flight->is_dropped = true;
    if (flight->is_sent)
        free(flight);
}

void flights_clear(void)
{
    while (queues)
        free(take_first(*(struct flight_queue **)queues));
}
