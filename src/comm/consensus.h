/* Uniform consensus, as an engine that owns no socket. It needs messages between two members to arrive in order, and
 * to be told in the end of each member that is gone, but never of one that is not.
 *
 * Four waves cross a member_tree: inputs go up, the root's proposal comes down, acknowledgements go up, and the commit
 * comes down. A member's *stage* says what it holds: its input, or the proposal of root r as STAGE_PROPOSED + r. It
 * reports to its parent, and again to each new one, the lowest stage in its subtree. A new root proposes again what it
 * holds, and makes a new proposal only if it holds none.
 *
 * Nobody decides before all living members hold the proposal, which no later root can then replace. So a commit needs
 * no value, and a member that has decided keeps nothing: whoever holds a proposal knows that all have begun, and gets
 * a commit from a member that knows nothing of the matter (consensus_is_late). */
#pragma once

#include "comm/member_tree.h"

enum { STAGE_NONE, STAGE_INPUT, STAGE_PROPOSED };

struct consensus_value {
    int32_t flags[2];     /* joined by bitwise AND */
    int32_t acknowledged; /* joined by the minimum */
};

enum consensus_kind { CONSENSUS_REPORT, CONSENSUS_PROPOSAL, CONSENSUS_COMMIT };

/* The list of members that are gone follows it: `count` from `first` on, in each piece of a list of `total`. */
struct consensus_message {
    int32_t kind, stage;
    struct consensus_value value;
    int32_t first, count, total;
};

struct proposal {
    int stage;
    struct consensus_value value;
    int32_t *gone; /* in ascending order; it has all that have given no input, and all that were gone for any input */
    int gone_count;
};

struct consensus {
    /* The caller sets these four. `send` must not call the engine. */
    struct member_tree *tree;
    struct consensus_value input; /* the subtree's inputs are joined into it */
    int longest_piece;
    void (*send)(struct consensus *consensus, int member, const struct consensus_message *message, const int32_t *gone);

    struct proposal held, arriving;
    int subtree_stage;
    /* `held` is then the outcome, unless it is no proposal: the others have then taken this member for dead. */
    bool has_decided;
};

/* Begins, and goes on after members have been removed from the tree. */
void consensus_advance(struct consensus *consensus);

/* Returns false, and does nothing, for a message that is impossible. */
bool consensus_receive(struct consensus *consensus, int sender, const struct consensus_message *message,
                       const int32_t *gone);

void consensus_destroy(struct consensus *consensus);

/* For a message about a consensus that is not running here. An early one must be kept until it begins, or its sender is
 * gone. A late one must be answered with a CONSENSUS_COMMIT, whose other fields are 0. Any other is dropped. */
static inline bool consensus_is_early(const struct consensus_message *message)
{
    return message->stage == STAGE_INPUT;
}

static inline bool consensus_is_late(const struct consensus_message *message)
{
    return message->stage >= STAGE_PROPOSED && message->first + message->count == message->total;
}
