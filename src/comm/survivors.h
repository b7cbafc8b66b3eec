/* A communicator's members, as the protocols of recovery see them: in one order on both sides of an
 * inter-communicator, and in a tree from which those that are gone are removed. */
#pragma once

#include "comm/member_tree.h"
#include "message/core/active_message.h"
#include "object/comm.h"

struct survivors {
    struct list link;
    struct member_tree tree;
    struct group *groups[2]; /* retained; the second is null for an intra-communicator */
    int own_side;
    void (*on_change)(struct survivors *survivors); /* a peer is gone; it may close `survivors` */
};

void survivors_open(struct survivors *survivors, const struct comm *comm, void (*on_change)(struct survivors *));
void survivors_close(struct survivors *survivors);

int survivors_peer(const struct survivors *survivors, int member);

/* NO_MEMBER if the peer is none. */
int survivors_member(const struct survivors *survivors, int peer);

/* Connects to the external peers among the neighbours, since only that may show their death. */
void survivors_watch(const struct survivors *survivors);

/* Whether it has failed, or has finalized and ended. */
bool peer_is_gone(int peer);

/* Does nothing for a peer that is gone. */
void survivors_send(enum am_kind kind, const struct active_message *message);

/* Whether those messages are out. Without fault_tolerance, nobody would make up for one that an exit has lost. */
bool survivors_are_told(void);

void survivors_start(void);
