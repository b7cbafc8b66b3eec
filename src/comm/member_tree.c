/* Parents and children among the members that are not gone. */
#include "comm/member_tree.h"

#include "base/memory.h"

void member_tree_init(struct member_tree *tree, int size, int self)
{
    *tree = (struct member_tree){size, self, .members = allocate_zeroed((size_t)size, sizeof *tree->members)};
}

void member_tree_destroy(struct member_tree *tree)
{
    free(tree->members);
}

void member_tree_remove(struct member_tree *tree, int member)
{
    if (member == tree->self || tree->members[member].is_gone)
        return;
    tree->members[member].is_gone = true;
    tree->gone_count++;
}

/* The size of the fixed subtree of a member other than 0. */
static int span_of(int member)
{
    int span = 1;
    for (; member % MEMBER_TREE_RADIX == 0; member /= MEMBER_TREE_RADIX)
        span *= MEMBER_TREE_RADIX;
    return span;
}

static int first_living(const struct member_tree *tree, int64_t from, int64_t end)
{
    while (from < end && tree->members[from].is_gone)
        from++;
    return from < end ? (int)from : NO_MEMBER;
}

int member_tree_parent(const struct member_tree *tree)
{
    for (int member = tree->self; member > 0;) {
        int span = span_of(member);
        member -= member / span % MEMBER_TREE_RADIX * span;
        if (!tree->members[member].is_gone)
            return member;
    }
    return first_living(tree, 0, tree->self);
}

int member_tree_next_child(const struct member_tree *tree, int previous)
{
    bool is_root = first_living(tree, 0, tree->self) == NO_MEMBER;
    int64_t end = is_root ? tree->size : min64(tree->size, (int64_t)tree->self + span_of(tree->self));
    return first_living(tree, (int64_t)previous + (previous == tree->self ? 1 : span_of(previous)), end);
}
