/* Making inter-communicators, and merging their groups. */
#pragma once

#include "object/comm.h"
#include "object/info.h"

/* A group's list of members, which its leader sends to the other leader. */
struct roster {
    uint64_t context; /* XORed with the other leader's to give the new context */
    void *members;    /* for the holder to free */
    size_t bytes;
    bool are_ranks; /* `members` is from group_write; otherwise it is an array of cards */
};

/* Collective: every member starts to listen, and the leader gets all their cards. */
int roster_gather(struct comm *local, int leader, struct roster *own);

/* Collective, once the leader has both rosters or an `error`. All members then fail alike. */
int intercomm_conclude(struct comm *local, int leader, int error, const struct roster *own, struct roster *other,
                       struct comm **created);

/* `bridge` and `remote_leader` matter only at the local leader. */
int intercomm_create(struct comm *local, int leader, struct comm *bridge, int remote_leader, int tag,
                     struct comm **created);

/* `remote` and `remote_leader` matter only at the local leader. */
int intercomm_create_from_groups(struct group *local, int leader, struct group *remote, int remote_leader,
                                 const char *tag, const struct info *info, struct errhandler *errhandler,
                                 struct comm **created);

int intercomm_merge(struct comm *comm, int high, struct comm **created);

/* A barrier from which all of a group return even if the other group has died. */
int intercomm_barrier(struct comm *comm);
