/* An intrusive, circular, doubly linked list. The head is a link that belongs to no element. */
#pragma once

#include "base/compiler.h"

struct list {
    struct list *next, *previous;
};

#define LIST_EMPTY(head) \
    {                    \
        &(head), &(head) \
    }

/* The body may remove `link`, but no other element. */
#define LIST_FOR_EACH(link, head)                                                          \
    for (struct list * (link) = (head)->next, *following = (link)->next; (link) != (head); \
         (link) = following, following = (link)->next)

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline size_t list_length(const struct list *head)
{
    size_t length = 0;
    for (const struct list *link = head->next; link != head; link = link->next)
        length++;
    return length;
}

static inline void list_append(struct list *head, struct list *link)
{
    struct list *last = head->previous;
    link->next = head;
    link->previous = last;
    last->next = link;
    head->previous = link;
}

static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

/* Removes the link if it is in a list, and leaves it pointing to itself, so that this may be repeated. */
static inline void list_leave(struct list *link)
{
    list_remove(link);
    list_init(link);
}
