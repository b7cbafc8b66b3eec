/* A reliable broadcast of one fact, which any number of members may begin, as an engine that owns no socket. It needs
 * what consensus.h needs.
 *
 * A member that knows the fact sends a notice to its parent and children in a member_tree, and to each new one. It
 * answers a notice from above once its subtree knows, and one from below once all do; it may then forget the flood.
 * A member that cannot pass the notice on answers that it is absent, and is bypassed like a dead one. It may join
 * later, so views differ for good; but each wait is for an answer, and those cannot form a cycle. */
#pragma once

#include "comm/member_tree.h"

enum flood_kind { FLOOD_NOTICE, FLOOD_SUBTREE_KNOWS, FLOOD_ALL_KNOW, FLOOD_ABSENT, FLOOD_KINDS };

struct flood {
    /* The caller sets these two. `send` must not call the engine. */
    struct member_tree *tree;
    void (*send)(struct flood *flood, int member, enum flood_kind kind);

    /* The caller then answers further notices with FLOOD_ALL_KNOW or FLOOD_ABSENT, and drops other messages. */
    bool is_over;
};

/* Begins, and goes on after members have been removed from the tree. */
void flood_advance(struct flood *flood);

void flood_receive(struct flood *flood, int sender, enum flood_kind kind);
