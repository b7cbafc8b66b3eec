/* The cards that this process has seen, and who waits for which. A card is known by its frame's rank and round. */
#pragma once

#include "launcher/wire/frame.h"

typedef void card_delivery(void *waiter, const struct frame *card);

/* Delivers the card that a FRAME_CARD_WANTED names, now or later. True if nobody has asked for it yet. */
bool exchange_want(const struct frame *request, card_delivery *deliver, void *waiter);

/* Takes a FRAME_CARD. The first one for a rank and round holds. */
void exchange_settle(const struct frame *card);
