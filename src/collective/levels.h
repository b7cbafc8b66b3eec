/* The two levels of a team on several hosts: the members on each host, and the hosts' leaders. The root leads its host,
 * and the first rank leads every other. */
#pragma once

#include "collective/algorithms.h"
#include "collective/hosts.h"

/* Members at equal distances in the list of slots. */
struct subteam {
    struct team team;
    const struct host_layout *hosts;
    int first, stride;
};

/* One member's view. */
struct levels {
    struct subteam host;
    struct team leaders; /* its position is this host's number, whether this member leads or not */
    int leader;          /* its position in `host` */
    int root, root_host;
    bool leads;
};

struct levels levels_of(const struct team *team, int root);

/* Gives the leader's data to its host. The leader must have heard from all there in this collective. */
void levels_hand_down(struct schedule *schedule, const struct levels *levels, struct array data);
