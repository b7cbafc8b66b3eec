/* What connecting and accepting have in common. */
#include "dynamic/port_wire.h"

#include "base/memory.h"
#include "dynamic/spawn_outcome.h"
#include "object/error.h"

#include <string.h>

void port_send(struct connect_id id, enum port_verb verb, const void *payload, size_t length)
{
    am_send(AM_PORT, &(struct active_message){id.peer, id.ticket, verb, payload, length});
}

void port_send_roster(struct connect_id id, enum port_verb piece, const struct roster *roster)
{
    for (size_t sent = 0; sent < roster->bytes; sent += AM_PAYLOAD_LIMIT)
        port_send(id, piece, (const char *)roster->members + sent,
                  (size_t)min64(AM_PAYLOAD_LIMIT, (int64_t)(roster->bytes - sent)));
    port_send(id, piece + 1, &roster->context, sizeof roster->context);
}

bool port_collect_roster(const struct active_message *message, struct roster *roster)
{
    if (message->argument == PORT_REQUEST || message->argument == PORT_ACCEPT) {
        if (message->length == sizeof roster->context)
            memcpy(&roster->context, message->payload, message->length);
        return true;
    }
    roster->members = reallocate(roster->members, roster->bytes + message->length, 1);
    memcpy((char *)roster->members + roster->bytes, message->payload, message->length);
    roster->bytes += message->length;
    return false;
}

static int deadline_start(struct deadline *deadline, const struct info *info, int64_t default_seconds)
{
    const char *text = info_value(info, "timeout");
    if (!text && !default_seconds)
        return MPI_SUCCESS;
    char *end;
    double seconds = text ? strtod(text, &end) : (double)default_seconds;
    if (text && (end == text || !info_text_is(end, "") || !(seconds >= 0)))
        return fail(MPI_ERR_INFO_VALUE, "the info key timeout is '%s', but must be a number of seconds", text);
    deadline_set(deadline, seconds);
    return MPI_SUCCESS;
}

static void on_message(const struct active_message *message)
{
    if (message->argument < PORT_INVITE)
        port_server_on_message(message);
    else if (message->argument >= PORT_SPAWN_QUESTION)
        spawn_outcome_on_message(message);
    else
        port_client_on_message(message);
}

void port_listen(void)
{
    am_listen(AM_PORT, on_message);
}

int port_meet(port_negotiation *negotiate, const char *name, const struct info *info, int64_t default_seconds, int root,
              struct comm *comm, struct comm **created)
{
    struct roster own = {0}, other = {0};
    int peer = job.rank;
    int error = roster_gather(comm, root, &own);
    if (!error && comm->rank == root) {
        struct deadline deadline = {0};
        port_listen();
        error = deadline_start(&deadline, info, default_seconds);
        if (!error)
            error = negotiate(name, comm, &deadline, &own, &other, &peer);
        timer_cancel(&deadline.timer);
    }
    error = intercomm_conclude(comm, root, error, &own, &other, created);
    peer_release(peer);
    free(own.members);
    free(other.members);
    return error;
}
