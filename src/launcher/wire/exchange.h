/* The cards that this process has seen, and who waits for which. A card is known by its message's rank and round. */
#pragma once

#include "launcher/wire/codec.h"

typedef void card_delivery(void *waiter, const struct control_message *card);

/* Delivers the card that a CONTROL_CARD_WANTED names, now or later. True if nobody has asked for it yet. */
bool exchange_want(const struct control_message *request, card_delivery *deliver, void *waiter);

/* Takes a CONTROL_CARD. The first one for a rank and round holds. */
void exchange_settle(const struct control_message *card);
