/* The cards that a node of mpiexec's tree or a group's leader has seen, and who waits for which. A card is known by
 * its message's rank and round. The table owns no socket, and is empty when zeroed. */
#pragma once

#include "net/control.h"

struct card_table {
    void *tree;
};

typedef void card_delivery(void *waiter, const struct control_message *card);

/* Delivers the card that a CONTROL_CARD_WANTED names, now or later. True if it is missing and this is the first
 * request: forwarding only those makes each card cross each connection at most once. */
bool card_table_want(struct card_table *table, const struct control_message *request, card_delivery *deliver,
                     void *waiter);

/* Takes a CONTROL_CARD. The first one for a rank and round holds, and is returned; it lasts as long as the table. */
const struct control_message *card_table_put(struct card_table *table, const struct control_message *card);

void card_table_free(struct card_table *table);
