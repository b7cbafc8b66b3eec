/* The consensus engine. In a member's state, `heard` is the stage that it has reported, and `told` the last stage that
 * it has been sent. */
#include "comm/consensus.h"

#include "base/memory.h"

#include <string.h>

static void tell(struct consensus *consensus, int member, enum consensus_kind kind, const struct proposal *what)
{
    struct consensus_message message = {kind, what->stage, what->value, .total = what->gone_count};
    consensus->tree->members[member].told = what->stage;
    do {
        message.count = (int32_t)min64(message.total - message.first, consensus->longest_piece);
        consensus->send(consensus, member, &message, message.count ? what->gone + message.first : NULL);
        message.first += message.count;
    } while (message.first < message.total);
}

/* What this member has gathered so far. */
static struct proposal gather(const struct consensus *consensus, int stage)
{
    const struct member_tree *tree = consensus->tree;
    struct proposal gathered = {stage, consensus->input, .gone = NULL};
    if (tree->gone_count)
        gathered.gone = allocate((size_t)tree->gone_count, sizeof *gathered.gone);
    for (int member = 0; gathered.gone_count < tree->gone_count; member++)
        if (tree->members[member].is_gone)
            gathered.gone[gathered.gone_count++] = member;
    return gathered;
}

static void decide(struct consensus *consensus)
{
    consensus->has_decided = true;
    for (int member = 0; member < consensus->tree->size; member++)
        if (consensus->tree->members[member].is_owed)
            consensus->send(consensus, member, &(struct consensus_message){.kind = CONSENSUS_COMMIT}, NULL);
}

static int lowest_stage(const struct consensus *consensus)
{
    int lowest = (int)max64(consensus->held.stage, STAGE_INPUT);
    FOR_EACH_CHILD(child, consensus->tree)
        lowest = (int)min64(lowest, consensus->tree->members[child].heard);
    return lowest;
}

static void report(struct consensus *consensus, int parent)
{
    /* What was true of the subtree stays so when a child dies, and those below it have yet to report. */
    consensus->subtree_stage = (int)max64(consensus->subtree_stage, lowest_stage(consensus));
    if (consensus->tree->members[parent].told >= consensus->subtree_stage)
        return;
    struct proposal gathered = gather(consensus, consensus->subtree_stage);
    tell(consensus, parent, CONSENSUS_REPORT, &gathered);
    free(gathered.gone);
}

void consensus_advance(struct consensus *consensus)
{
    if (consensus->has_decided)
        return;
    const struct member_tree *tree = consensus->tree;
    struct proposal *held = &consensus->held;
    int parent = member_tree_parent(tree), own_stage = STAGE_PROPOSED + tree->self;
    if (parent == NO_MEMBER && held->stage)
        held->stage = own_stage;
    else if (parent == NO_MEMBER && lowest_stage(consensus) == STAGE_INPUT)
        *held = gather(consensus, own_stage);
    FOR_EACH_CHILD(child, tree)
        if (tree->members[child].told < held->stage)
            tell(consensus, child, CONSENSUS_PROPOSAL, held);
    if (parent != NO_MEMBER)
        report(consensus, parent);
    else if (lowest_stage(consensus) == own_stage)
        decide(consensus);
}

static void take_report(struct consensus *consensus, int sender, const struct consensus_message *message)
{
    struct consensus_value *input = &consensus->input;
    input->flags[0] &= message->value.flags[0];
    input->flags[1] &= message->value.flags[1];
    input->acknowledged = (int32_t)min64(input->acknowledged, message->value.acknowledged);
    consensus->tree->members[sender].heard = message->stage;
}

/* All senders of one stage send the same pieces. A root is dead once there is a higher stage, so its own may be lost.
 */
static void take_proposal(struct consensus *consensus, const struct consensus_message *message, const int32_t *gone)
{
    struct proposal *arriving = &consensus->arriving;
    if (message->stage <= consensus->held.stage || message->stage < arriving->stage)
        return;
    if (message->stage > arriving->stage || message->total != arriving->gone_count) {
        free(arriving->gone);
        *arriving = (struct proposal){message->stage, message->value,
                                      allocate_zeroed((size_t)message->total, sizeof *gone), message->total};
    }
    if (message->count)
        memcpy(arriving->gone + message->first, gone, (size_t)message->count * sizeof *gone);
    if (message->first + message->count < message->total)
        return;
    free(consensus->held.gone);
    consensus->held = *arriving;
    arriving->gone = NULL;
}

static bool is_possible(const struct consensus_message *message, const int32_t *gone, int size)
{
    bool is = message->first >= 0 && message->count >= 0 &&
              (int64_t)message->first + message->count <= message->total && message->total < size;
    for (int i = 0; is && i < message->count; i++)
        is = gone[i] >= 0 && gone[i] < size;
    return is;
}

bool consensus_receive(struct consensus *consensus, int sender, const struct consensus_message *message,
                       const int32_t *gone)
{
    struct member_tree *tree = consensus->tree;
    if (sender == NO_MEMBER || !is_possible(message, gone, tree->size))
        return false;
    if (consensus->has_decided) {
        if (consensus_is_late(message))
            consensus->send(consensus, sender, &(struct consensus_message){.kind = CONSENSUS_COMMIT}, NULL);
        return true;
    }
    tree->members[sender].is_owed = message->kind != CONSENSUS_COMMIT;
    for (int i = 0; i < message->count; i++)
        member_tree_remove(tree, gone[i]);
    if (message->kind == CONSENSUS_COMMIT)
        decide(consensus);
    else if (message->kind == CONSENSUS_PROPOSAL)
        take_proposal(consensus, message, gone);
    else if (message->first + message->count == message->total)
        take_report(consensus, sender, message);
    consensus_advance(consensus);
    return true;
}

void consensus_destroy(struct consensus *consensus)
{
    free(consensus->held.gone);
    free(consensus->arriving.gone);
}
