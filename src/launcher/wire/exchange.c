/* The cards that this process has seen, and who waits for which. So each card crosses each channel at most once. */
#include "launcher/wire/exchange.h"

#include "base/list.h"
#include "base/memory.h"
#include "launcher/wire/loop.h"

#include <search.h>

struct card_slot {
    struct control_message card; /* its bytes are NULL until it is settled */
    struct list waiters;
};

struct card_waiter {
    struct list link;
    card_delivery *deliver;
    void *argument;
};

static void *slots;

static int compare_cards(const void *left, const void *right)
{
    const struct control_message *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank : a->value - b->value;
}

static struct card_slot *find_slot(const struct control_message *message)
{
    struct card_slot **found = tfind(message, &slots, compare_cards);
    if (found)
        return *found;
    struct card_slot *slot = allocate(1, sizeof *slot);
    slot->card = (struct control_message){CONTROL_CARD, .rank = message->rank, .value = message->value};
    list_init(&slot->waiters);
    checked(tsearch(slot, &slots, compare_cards) ? 0 : -1, "record a rank's address");
    return slot;
}

bool exchange_want(const struct control_message *request, card_delivery *deliver, void *waiter)
{
    struct card_slot *slot = find_slot(request);
    if (slot->card.bytes) {
        deliver(waiter, &slot->card);
        return false;
    }
    bool first = list_is_empty(&slot->waiters);
    struct card_waiter *record = allocate(1, sizeof *record);
    *record = (struct card_waiter){.deliver = deliver, .argument = waiter};
    list_append(&slot->waiters, &record->link);
    return first;
}

void exchange_settle(const struct control_message *card)
{
    struct card_slot *slot = find_slot(card);
    if (slot->card.bytes)
        return;
    slot->card.bytes = duplicate(card->bytes, card->length, 1);
    slot->card.length = card->length;
    LIST_FOR_EACH(link, &slot->waiters) {
        struct card_waiter *waiter = CONTAINER_OF(link, struct card_waiter, link);
        waiter->deliver(waiter->argument, &slot->card);
        free(waiter);
    }
    list_init(&slot->waiters);
}
