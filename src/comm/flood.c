/* The flood engine. In a member's state, `told` says that it has been sent a notice, and `heard` that its subtree
 * knows. */
#include "comm/flood.h"

static void notify(struct flood *flood, int member)
{
    if (!flood->tree->members[member].told)
        flood->send(flood, member, FLOOD_NOTICE);
    flood->tree->members[member].told = true;
}

static void answer(struct flood *flood, enum flood_kind kind)
{
    flood->is_over = kind == FLOOD_ALL_KNOW;
    for (int member = 0; member < (flood->is_over ? flood->tree->size : flood->tree->self); member++) {
        if (flood->tree->members[member].is_owed)
            flood->send(flood, member, kind);
        flood->tree->members[member].is_owed = false;
    }
}

void flood_advance(struct flood *flood)
{
    int parent = member_tree_parent(flood->tree);
    if (parent != NO_MEMBER)
        notify(flood, parent);
    bool subtree_knows = true;
    FOR_EACH_CHILD(child, flood->tree) {
        notify(flood, child);
        subtree_knows &= flood->tree->members[child].heard;
    }
    if (subtree_knows)
        answer(flood, parent == NO_MEMBER ? FLOOD_ALL_KNOW : FLOOD_SUBTREE_KNOWS);
}

void flood_receive(struct flood *flood, int sender, enum flood_kind kind)
{
    if (kind == FLOOD_ALL_KNOW) {
        answer(flood, kind);
        return;
    }
    if (kind == FLOOD_NOTICE)
        flood->tree->members[sender].is_owed = true;
    else if (kind == FLOOD_SUBTREE_KNOWS)
        flood->tree->members[sender].heard = true;
    else
        member_tree_remove(flood->tree, sender);
    flood_advance(flood);
}
