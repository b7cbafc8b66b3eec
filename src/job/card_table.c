/* The table of cards: a search tree with an entry for each card that has come or is wanted. */
#include "job/card_table.h"

#include "base/memory.h"

#include <search.h>

struct card_entry {
    struct control_message card; /* its bytes are null until it has come */
    struct card_waiter {
        card_delivery *deliver;
        void *argument;
    } * waiters;
    size_t waiter_count;
};

static int compare_cards(const void *one, const void *other)
{
    const struct control_message *a = one, *b = other;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (a->value > b->value) - (a->value < b->value);
}

static struct card_entry *find_or_add(struct card_table *table, const struct control_message *key)
{
    struct card_entry **found = tfind(key, &table->tree, compare_cards);
    if (found)
        return *found;
    struct card_entry *entry = allocate(1, sizeof *entry);
    *entry = (struct card_entry){.card = {CONTROL_CARD, .rank = key->rank, .value = key->value}};
    if (!tsearch(entry, &table->tree, compare_cards))
        die_of_memory("a rank's address");
    return entry;
}

bool card_table_want(struct card_table *table, const struct control_message *request, card_delivery *deliver,
                     void *waiter)
{
    struct card_entry *entry = find_or_add(table, request);
    if (entry->card.bytes) {
        deliver(waiter, &entry->card);
        return false;
    }
    entry->waiters = reallocate(entry->waiters, entry->waiter_count + 1, sizeof *entry->waiters);
    entry->waiters[entry->waiter_count++] = (struct card_waiter){deliver, waiter};
    return entry->waiter_count == 1;
}

const struct control_message *card_table_put(struct card_table *table, const struct control_message *card)
{
    struct card_entry *entry = find_or_add(table, card);
    if (entry->card.bytes)
        return &entry->card;
    entry->card.bytes = duplicate(card->bytes, card->length, 1);
    entry->card.length = card->length;
    for (size_t i = 0; i < entry->waiter_count; i++)
        entry->waiters[i].deliver(entry->waiters[i].argument, &entry->card);
    free(entry->waiters);
    entry->waiters = NULL;
    return &entry->card;
}

static void free_entry(void *node)
{
    struct card_entry *entry = node;
    free((char *)entry->card.bytes);
    free(entry->waiters);
    free(entry);
}

void card_table_free(struct card_table *table)
{
    tdestroy(table->tree, free_entry);
    table->tree = NULL;
}
