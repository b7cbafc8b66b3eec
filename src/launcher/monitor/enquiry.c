/* Answering `tutti ps`. */
#include "launcher/monitor/enquiry.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/memory.h"
#include "job/link.h"
#include "job/plate.h"
#include "launcher/monitor/watch.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"
#include "net/local_socket.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* An asker that has stopped must not have answers piled up for it for ever. */
enum { ASKER_SECONDS = 10 };
/* While descriptors are short, the listener stays readable. */
enum { LISTENER_REST_MS = 500 };

struct asker {
    struct list link;
    struct bufferevent *stream;
};

static const struct launch *launch;
static struct list askers = LIST_EMPTY(askers);
static struct event *listening, *rest;

static struct plate plate_of(const struct launch *job_launch, enum plate_bearer bearer)
{
    struct plate plate = {.bearer = bearer,
                          .size = job_launch->map.size,
                          .host_count = job_launch->host_count,
                          .root_pid = job_launch->root_pid,
                          .tag = plate_tag_of(job_launch->id),
                          .is_spawned = job_launch->parent_port};
    snprintf(plate.root_host, sizeof plate.root_host, "%s", job_launch->root_host);
    size_t used = 0;
    for (int i = 0; i < job_launch->program_count; i++) {
        char **command = job_launch->programs[i].command;
        for (char **word = command; *word && used < sizeof plate.command; word++) {
            const char *gap = word > command ? " " : i ? " : " : "";
            used += (size_t)snprintf(plate.command + used, sizeof plate.command - used, "%s%s", gap, *word);
        }
    }
    return plate;
}

void enquiry_point_to_root(const struct launch *job_launch)
{
    struct plate plate = plate_of(job_launch, BEARER_AGENT);
    plate_put_up(&plate);
}

static void describe_job(struct evbuffer *output)
{
    int64_t now = clock_nanoseconds();
    greeting_put(output);
    for (int host = 0; host < launch->host_count; host++) {
        const char *name = launch->hosts[host].login.name;
        frame_put(output, &(struct frame){FRAME_READY, .bytes = name, .length = strlen(name), .host = host});
    }
    for (int rank = 0; rank < launch->map.size; rank++) {
        const struct standing *wait = standstill_wait_of(&watched, rank, now);
        struct standing current = wait ? *wait : (struct standing){0};
        current.waited_ms = standstill_waited_ms(&watched, rank, now);
        frame_put(output, &(struct frame){FRAME_STANDING, rank, watched.ranks[rank].has_ended, (const char *)&current,
                                          wait ? sizeof current : 0, map_host_of(&launch->map, rank)});
    }
}

void enquiry_pass_on(const struct frame *usage)
{
    LIST_FOR_EACH(link, &askers)
        frame_put(bufferevent_get_output(CONTAINER_OF(link, struct asker, link)->stream), usage);
}

static void dismiss(struct bufferevent *stream, short what UNUSED, void *argument)
{
    struct asker *asker = argument;
    bufferevent_free(stream);
    list_remove(&asker->link);
    free(asker);
}

/* An asker has nothing to say. */
static void on_talk(struct bufferevent *stream, void *asker)
{
    dismiss(stream, 0, asker);
}

static void on_rested(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    event_add(listening, NULL);
}

static void on_connection(int listener, short what UNUSED, void *argument UNUSED)
{
    int descriptor = local_accept(listener, SOCK_NONBLOCK);
    if (descriptor < 0 && errno == EACCES)
        return;
    if (descriptor < 0) {
        event_del(listening);
        loop_set_timer(rest, LISTENER_REST_MS);
        return;
    }
    struct bufferevent *stream = bufferevent_socket_new(loop, descriptor, BEV_OPT_CLOSE_ON_FREE);
    if (!stream) {
        close(descriptor);
        return;
    }
    struct asker *asker = allocate(1, sizeof *asker);
    asker->stream = stream;
    list_append(&askers, &asker->link);
    bufferevent_setcb(stream, on_talk, NULL, dismiss, asker);
    bufferevent_set_timeouts(stream, &(struct timeval){ASKER_SECONDS, 0}, NULL);
    bufferevent_enable(stream, EV_READ);
    describe_job(bufferevent_get_output(stream));
    branches_send((struct frame){FRAME_CENSUS, .host = EVERY_HOST});
}

void enquiry_open(const struct launch *job_launch)
{
    launch = job_launch;
    struct plate plate = plate_of(launch, BEARER_ROOT);
    snprintf(plate.socket, sizeof plate.socket, "tutti-ps-%016" PRIx64, job_id_draw().low);
    int listener = checked(local_listen(plate.socket, SOCK_STREAM | SOCK_NONBLOCK), "listen for `tutti ps`");
    listening = loop_watch(listener, EV_READ, on_connection, NULL);
    rest = evtimer_new(loop, on_rested, NULL);
    plate_put_up(&plate);
}
