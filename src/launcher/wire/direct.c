/* Both ends of a host's call to the root. */
#include "launcher/wire/direct.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"
#include "net/handshake_io.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct events events;
static struct event *readable;
static struct watch calls;
static struct acceptor acceptor;
static void (*admit_caller)(struct control_stream caller);

static void on_proof(struct acceptor *own UNUSED, int socket, const struct handshake *handshake, int descriptor UNUSED)
{
    handshake_write_verdict(socket, HANDSHAKE_ACCEPTED);
    admit_caller(control_adopt(socket, handshake));
}

static bool on_call(struct watch *watch, uint32_t ready UNUSED)
{
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket >= 0)
        control_tune(socket);
    if (!acceptor_take(&acceptor, socket))
        or_die(socket, "keep a connection to each host, as fault tolerance needs");
    return true;
}

static void on_events(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    events_dispatch(&events);
}

void direct_listen(struct root_address *address, int host_count, void (*admit)(struct control_stream caller))
{
    if (admit_caller)
        return;
    admit_caller = admit;
    address->encrypt = settings.encrypt;
    int listener = rpc_server_listen_anywhere(&address->server, settings.ports.first, settings.ports.last);
    if (listener < 0) /* For a spawned job, the parent's ranks may have taken them all. */
        listener = or_die(rpc_server_listen_anywhere(&address->server, 0, 0), "listen for the job's hosts");
    events_open(&events);
    acceptor = (struct acceptor){&events, address->server.key, .expected_callers = host_count, .admit = on_proof};
    acceptor_open(&acceptor);
    calls = (struct watch){listener, on_call};
    events_add(&events, &calls, EPOLLIN);
    readable = loop_watch(events.descriptor, EV_READ, on_events, NULL);
}

void direct_stop_listening(void)
{
    if (!readable)
        return;
    event_free(readable);
    readable = NULL;
    acceptor_close(&acceptor);
    events_remove(&events, &calls);
    close(calls.descriptor);
    events_close(&events);
}

/* Under another remote command, SSH_CONNECTION is that of the user's own login. */
void direct_note_origin(struct launch *launch)
{
    const char *origin = launch->hosts->task     ? getenv("SLURM_LAUNCH_NODE_IPADDR")
                         : remote_is_ssh(launch) ? getenv("SSH_CONNECTION")
                                                 : NULL;
    if (origin && !launch->calls_root)
        (void)snprintf(launch->root.origin, sizeof launch->root.origin, "%.*s", (int)strcspn(origin, " "), origin);
}

/* The root starts a host itself if that has not answered its relay. But a task of a Slurm step takes only one call. */
static _Noreturn void fail(struct channel *parent, const struct launch *launch, const char *reason)
{
    char *why = format_text("cannot call mpiexec on %s at port %s, as fault tolerance needs: %s\nIf a firewall is in "
                            "the way, name the ports that it allows with --set ports=FIRST-LAST, or use -tree-width 0",
                            launch->root.server.host, launch->root.server.port, reason);
    if (launch->hosts->task)
        channel_send(parent, (struct control_message){CONTROL_FAILED, .value = EXIT_FAILURE, .bytes = why,
                                                      .length = strlen(why), .host = launch->first_host});
    else
        dprintf(STDERR_FILENO, "%s", why);
    channel_flush(parent);
    _exit(EXIT_FAILURE);
}

void direct_call(struct channel *parent, const struct launch *launch)
{
    if (!launch->calls_root)
        return;
    const struct rpc_address *server = &launch->root.server;
    settings.encrypt = launch->root.encrypt;
    struct control_stream root = control_plain(-1);
    if (*launch->root.origin)
        root = control_dial(launch->root.origin, server->port, server->key);
    /* Waiting out a firewall at each further address would use up launch_timeout. */
    if (root.socket < 0 && (!*launch->root.origin || errno != ETIMEDOUT))
        root = control_dial(server->host, server->port, server->key);

    /* The root first: once the relay has been told, only the root can notice the death of this host. */
    struct control_message join = {CONTROL_JOIN, .value = launch->end_host, .host = launch->first_host};
    if (root.socket < 0 || !control_send(root, join))
        fail(parent, launch, control_reason(errno));
    channel_send(parent, join);
    channel_flush(parent);
    channel_move(parent, root);
}
