/* The client's side of a port. */
#include "base/clock.h"
#include "base/settings.h"
#include "dynamic/port.h"
#include "dynamic/port_wire.h"
#include "message/core/external_peers.h"
#include "message/core/loss.h"
#include "object/error.h"
#include "transport/core/external_keys.h"

enum connect_stage { QUEUED, CONFIRMED, ACCEPTED, REFUSED };

struct connect_attempt {
    struct list link;
    struct connect_id id;
    enum connect_stage stage;
    struct comm *comm;
    struct deadline *deadline;
    bool has_had_grace;
    struct roster *server;
};

static struct list attempts = LIST_EMPTY(attempts);

static void on_server_message(struct connect_attempt *attempt, const struct active_message *message)
{
    if (message->argument == PORT_INVITE && !attempt->deadline->has_passed) {
        attempt->stage = CONFIRMED;
        port_send(attempt->id, PORT_CONFIRM, NULL, 0);
    } else if (message->argument == PORT_DEFER) {
        attempt->stage = QUEUED;
    } else if (message->argument == PORT_REFUSE) {
        attempt->stage = REFUSED;
    } else if (message->argument != PORT_INVITE && port_collect_roster(message, attempt->server)) {
        attempt->stage = ACCEPTED;
    }
}

void port_client_on_message(const struct active_message *message)
{
    LIST_FOR_EACH(link, &attempts) {
        struct connect_attempt *attempt = CONTAINER_OF(link, struct connect_attempt, link);
        if (connect_id_matches(attempt->id, message))
            on_server_message(attempt, message);
    }
}

static bool is_over(void *subject)
{
    struct connect_attempt *attempt = subject;
    struct peer *server = peer_get(attempt->id.peer);
    const char *why;
    if (attempt->stage >= ACCEPTED || server->loss || loss_of_collective(attempt->comm, &why))
        return true;
    /* Only an open connection shows the server's death, and the server may have closed an earlier one. */
    link_connect(&server->link);
    /* The server may already have accepted a client that has confirmed, so wait a little longer for its answer. */
    if (attempt->deadline->has_passed && attempt->stage == CONFIRMED && !attempt->has_had_grace) {
        attempt->has_had_grace = true;
        attempt->deadline->has_passed = false;
        timer_set(&attempt->deadline->timer, SECOND);
    }
    return attempt->deadline->has_passed;
}

static int outcome_of(const struct connect_attempt *attempt)
{
    const char *loss = peer_get(attempt->id.peer)->loss;
    if (attempt->stage == ACCEPTED)
        return MPI_SUCCESS;
    if (attempt->stage == REFUSED)
        return fail(MPI_ERR_PORT, "the port has been closed");
    if (loss)
        return fail(MPI_ERR_PORT, "nobody is at the port: %s", loss);
    port_send(attempt->id, PORT_WITHDRAW, NULL, 0);
    int error = loss_of_collective(attempt->comm, &loss);
    if (error)
        return fail(error, "%s", loss);
    return fail(MPI_ERR_PORT,
                "the server has not accepted within the timeout of %g s; the info key timeout, or else the setting "
                "connect_timeout, changes that",
                attempt->deadline->seconds);
}

static int negotiate_with_server(const char *name, struct comm *comm, struct deadline *deadline,
                                 const struct roster *own, struct roster *server, int *peer)
{
    static uint64_t tickets;
    struct card card;
    struct port_hello hello = {.card = external_card(transports_own_card())};
    int error = port_name_read(name, &card, &hello.token);
    if (error)
        return error;
    struct connect_attempt attempt = {
        .id = {external_peer_add(&card), ++tickets}, .comm = comm, .deadline = deadline, .server = server};
    if (attempt.id.peer < 0)
        return fail(
            MPI_ERR_PORT,
            "the port name is of a rank that this job does not have, or of a process that is known by another key");
    *peer = attempt.id.peer;
    list_append(&attempts, &attempt.link);
    port_send(attempt.id, PORT_HELLO, &hello, sizeof hello);
    port_send_roster(attempt.id, PORT_CLIENT_PIECE, own);
    progress_wait(is_over, &attempt);
    list_remove(&attempt.link);
    return outcome_of(&attempt);
}

int port_connect(const char *name, const struct info *info, int root, struct comm *comm, struct comm **created)
{
    return port_meet(negotiate_with_server, name, info, settings.connect_timeout, root, comm, created);
}
