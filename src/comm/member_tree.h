/* One member's view of a tree over those that are not gone. It needs no messages to be mended: a member's parent is
 * its nearest living ancestor in a fixed tree, or else the lowest living member, which is the root.
 *
 * In the fixed tree a parent is its child with the lowest nonzero digit cleared, so a subtree is a range of members,
 * and mostly within one host. A child always stands for its whole fixed subtree, whatever the views are. */
#pragma once

#include "base/compiler.h"

enum { MEMBER_TREE_RADIX = 8, NO_MEMBER = -1 };

struct member_state {
    int32_t heard, told; /* for the protocol that uses the tree */
    bool is_gone;
    bool is_owed; /* it has sent something, and awaits the outcome */
};

struct member_tree {
    int size, self;
    int gone_count;
    struct member_state *members;
};

void member_tree_init(struct member_tree *tree, int size, int self);
void member_tree_destroy(struct member_tree *tree);

/* Does nothing for the member whose view it is. */
void member_tree_remove(struct member_tree *tree, int member);

/* NO_MEMBER at the root. */
int member_tree_parent(const struct member_tree *tree);

/* The child after `previous`, which is `self` at first; or NO_MEMBER. */
int member_tree_next_child(const struct member_tree *tree, int previous);

#define FOR_EACH_CHILD(child, tree)                                                     \
    for (int(child) = member_tree_next_child(tree, (tree)->self); (child) != NO_MEMBER; \
         (child) = member_tree_next_child(tree, child))
