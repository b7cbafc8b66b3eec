/* A hash table of the routes that have more sends than posts, or the reverse. It is as large as the job's own queues
 * were. */
#include "launcher/trace/flights.h"

#include "base/memory.h"

struct flight_queue {
    struct flight_queue *next;
    struct flight_route route;
    struct flight *first, *last;
};

static struct flight_queue **buckets;
static size_t bucket_count, queue_count;

static struct flight_queue **find(struct flight_route route)
{
    uint64_t ends = (uint64_t)route.sender << 32 ^ (uint64_t)route.receiver;
    uint64_t hash = mix64(mix64(ends ^ (uint64_t)route.context) + (uint64_t)route.tag);
    struct flight_queue **place = &buckets[hash & (bucket_count - 1)];
    while (*place && ((*place)->route.context != route.context || (*place)->route.sender != route.sender ||
                      (*place)->route.receiver != route.receiver || (*place)->route.tag != route.tag))
        place = &(*place)->next;
    return place;
}

static void grow(void)
{
    struct flight_queue **old = buckets;
    size_t old_count = bucket_count;
    bucket_count = old_count ? 2 * old_count : 64;
    buckets = allocate_zeroed(bucket_count, sizeof(struct flight_queue *));
    for (size_t i = 0; i < old_count; i++)
        for (struct flight_queue *queue; (queue = old[i]);) {
            old[i] = queue->next;
            queue->next = NULL;
            *find(queue->route) = queue;
        }
    free(old);
}

static struct flight *take_first(struct flight_queue **place)
{
    struct flight_queue *queue = *place;
    struct flight *flight = queue->first;
    queue->first = flight->next;
    if (!queue->first) {
        *place = queue->next;
        queue_count--;
        free(queue);
    }
    return flight;
}

/* The oldest flight that the other side has begun, or else a new one that waits for that side. */
static struct flight *pair(struct flight_route route, bool is_send)
{
    if (queue_count == bucket_count)
        grow();
    struct flight_queue **place = find(route);
    if (*place && (*place)->first->is_sent != is_send)
        return take_first(place);
    struct flight *flight = duplicate(&(struct flight){0}, 1, sizeof *flight);
    if (*place) {
        (*place)->last = (*place)->last->next = flight;
    } else {
        *place = duplicate(&(struct flight_queue){NULL, route, flight, flight}, 1, sizeof **place);
        queue_count++;
    }
    return flight;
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
    for (size_t i = 0; i < bucket_count; i++)
        while (buckets[i])
            free(take_first(&buckets[i]));
    free(buckets);
    buckets = NULL;
    bucket_count = 0;
}
