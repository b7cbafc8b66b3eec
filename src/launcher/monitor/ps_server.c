/* Answering `tutti ps`. */
#include "launcher/monitor/ps_server.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/list.h"
#include "base/memory.h"
#include "job/link.h"
#include "launcher/monitor/deadlock.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"
#include "net/local_socket.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* A client that has stopped must not have answers piled up for it for ever. */
enum { CLIENT_SECONDS = 10 };
/* While descriptors are short, the listener stays readable. */
enum { LISTENER_REST_MS = 500 };

struct ps_client {
    struct list link;
    struct bufferevent *stream;
};

static const struct launch *launch;
static struct list clients = LIST_EMPTY(clients);
static struct event *listening;

static void describe_job(struct evbuffer *output)
{
    int64_t now = clock_nanoseconds();
    for (int host = 0; host < launch->host_count; host++) {
        const char *name = launch_host_name(launch, host);
        control_put(output, &(struct control_message){(enum control_kind)PS_HOST, .bytes = name, .length = strlen(name),
                                                      .host = host});
    }
    for (int rank = 0; rank < launch->map.size; rank++) {
        const struct wait_report *wait = wait_table_wait_of(&job_waits, rank, now);
        struct wait_report current = wait ? *wait : (struct wait_report){0};
        current.waited_ms = wait_table_waited_ms(&job_waits, rank, now);
        struct blob blob = wait ? serialize(pass_wait_report, &current) : (struct blob){0};
        control_put(output, &(struct control_message){(enum control_kind)PS_WAIT, rank, job_waits.ranks[rank].has_ended,
                                                      blob.bytes, blob.length, map_host_of(&launch->map, rank)});
        free(blob.bytes);
    }
}

void ps_server_forward(const struct control_message *usage)
{
    struct control_message answer = *usage;
    answer.kind = (enum control_kind)PS_USAGE;
    LIST_FOR_EACH(link, &clients)
        control_put(bufferevent_get_output(CONTAINER_OF(link, struct ps_client, link)->stream), &answer);
}

static void dismiss(struct bufferevent *stream, short what UNUSED, void *argument)
{
    struct ps_client *client = argument;
    bufferevent_free(stream);
    list_remove(&client->link);
    free(client);
}

/* A client has nothing to send. */
static void on_input(struct bufferevent *stream, void *client)
{
    dismiss(stream, 0, client);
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
        loop_call_after(LISTENER_REST_MS, on_rested, NULL);
        return;
    }
    struct bufferevent *stream = bufferevent_socket_new(loop, descriptor, BEV_OPT_CLOSE_ON_FREE);
    if (!stream) {
        close(descriptor);
        return;
    }
    struct ps_client *client = allocate(1, sizeof *client);
    client->stream = stream;
    list_append(&clients, &client->link);
    bufferevent_setcb(stream, on_input, NULL, dismiss, client);
    bufferevent_set_timeouts(stream, &(struct timeval){CLIENT_SECONDS, 0}, NULL);
    bufferevent_enable(stream, EV_READ);
    describe_job(bufferevent_get_output(stream));
    branches_send((struct control_message){CONTROL_CENSUS, .host = EVERY_HOST});
}

void ps_server_open(const struct launch *job_launch)
{
    launch = job_launch;
    char *name = format_text("tutti-ps-%016" PRIx64, job_id_draw().low);
    int listener = or_die(local_listen(name, SOCK_STREAM | SOCK_NONBLOCK), "listen for `tutti ps`");
    listening = loop_watch(listener, EV_READ, on_connection, NULL);
    launch_list_for_ps(launch, ROLE_ROOT, name);
    free(name);
}
