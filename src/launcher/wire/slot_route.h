/* How the root of a spawned job talks to the ledger of slots, which the first job's root keeps.
 *
 * A CONTROL_SLOTS goes to the parents' agent, from there to that job's root, and, if that job was spawned too, on in
 * the same way. Its bytes are a route, a zero and a payload. Each agent puts "RANK.LINK/" in front of the route, so
 * that names the job, and starts the routes of all its descendants. A CONTROL_SLOTS_OFFERED follows the route back, and
 * each agent takes its step off. Its payload is the spawn context, and no other job gets one until this one has taken
 * its slots or ended. */
#pragma once

#include "launcher/wire/channel.h"

/* The value of a CONTROL_SLOTS, with its payload. */
enum slot_verb {
    SLOTS_WANTED, /* how many, in decimal */
    SLOTS_TAKEN,  /* the job's hosts, with their ranks as `used` */
    SLOTS_ADDED,  /* hosts that later jobs may use too */
    SLOT_FREED,   /* a rank has ended: its host's index, in decimal */
    SLOTS_ENDED,  /* for all jobs whose routes start with this one's: from their agent, or a root that has lost it */
    SLOTS_LOST,   /* a host, by its index in decimal, that no later job is to use */
};

/* The caller frees the bytes of these two. */
struct blob slot_route_join(const char *route, struct blob payload);
/* Those of a message from a link. It closes `file`, which holds them if it is not -1. */
struct blob slot_route_receive(const struct control_message *message, int file);

/* A file of these bytes, to send on a link. */
int share_bytes(const void *bytes, size_t length);

/* Sends a message of any length on a link. */
bool slot_route_send(int link, struct control_message message);

/* What follows the route. False if the bytes have no route. */
bool slot_route_payload(const struct control_message *message, struct blob *payload);

/* Takes the first step off the route, and fills in `rank`. Returns the number of its link, or -1 if there is none. */
int slot_route_step(struct control_message *message, int *rank);

/* At an agent: passes on what has come on the link `number`, from a job that `rank` has spawned. */
void slot_route_up(struct channel *root, int rank, int number, const struct control_message *message, int file);
