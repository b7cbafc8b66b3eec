/* The protocol between the roots of MPI_Comm_connect and MPI_Comm_accept. Its handlers never block.
 *
 *   client: HELLO PIECE... REQUEST         CONFIRM                            or WITHDRAW at any time
 *   server:                        INVITE          PIECE... ACCEPT or DEFER   or REFUSE at any time
 *
 * The pieces are a group's cards. Only a client that answers an invitation is accepted, so one that has stalled is
 * not. */
#pragma once

#include "comm/intercomm.h"
#include "message/core/active_message.h"
#include "transport/core/card.h"
#include "transport/core/service.h"

enum port_verb {
    PORT_HELLO, /* with the client's card and the port's token */
    PORT_CLIENT_PIECE,
    PORT_REQUEST, /* with the client's share of the context */
    PORT_CONFIRM,
    PORT_WITHDRAW,
    PORT_INVITE, /* this and the rest go to a client */
    PORT_SERVER_PIECE,
    PORT_ACCEPT, /* with the server's share */
    PORT_DEFER,
    PORT_REFUSE,
    PORT_SPAWN_QUESTION, /* this and its two answers have a context as their subject; see spawn_outcome.h */
    PORT_SPAWN_SUCCEEDED,
    PORT_SPAWN_FAILED
};

/* Identifies one MPI_Comm_connect: the other side's root, and a number that the client chose. */
struct connect_id {
    int peer;
    uint64_t ticket;
};

struct port_hello {
    uint64_t token;
    struct card card;
};

static inline bool connect_id_matches(struct connect_id id, const struct active_message *message)
{
    return id.peer == message->peer && id.ticket == message->subject;
}

void port_send(struct connect_id id, enum port_verb verb, const void *payload, size_t length);

/* Sends the roster in messages of the verb `piece`, and ends it with the next verb: REQUEST or ACCEPT. */
void port_send_roster(struct connect_id id, enum port_verb piece, const struct roster *roster);

/* Adds a message to the roster. True if it was the last one. */
bool port_collect_roster(const struct active_message *message, struct roster *roster);

/* The part of a connect or an accept that only the root does. It fails if `comm` loses a member or is revoked.
 * The caller frees `other`, also after a failure.
 * `*peer` gets the other root, with a reference that keeps its connection until the communicator does. */
typedef int port_negotiation(const char *name, struct comm *comm, struct deadline *deadline, const struct roster *own,
                             struct roster *other, int *peer);

/* Without the info key, the wait ends after `default_seconds`, or never if that is 0. */
int port_meet(port_negotiation *negotiate, const char *name, const struct info *info, int64_t default_seconds, int root,
              struct comm *comm, struct comm **created);

void port_server_on_message(const struct active_message *message);
void port_client_on_message(const struct active_message *message);
void port_listen(void);
