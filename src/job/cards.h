/* The exchange of cards within a job. A card says how to reach a rank; to the launcher it is only bytes. */
#pragma once

#include "base/compiler.h"

enum { CARD_BYTES_LIMIT = 448 };

/* `bytes` is 0 if the rank has ended without publishing one. */
typedef void card_receiver(int rank, const void *card, size_t bytes);

/* All ranks of a job call it, or none. Under another launcher, it waits for the others. */
void job_publish_card(const void *card, size_t bytes);

/* Asks for a rank's card, which comes once that rank has published it. It does not wait. */
void job_request_card(int rank);

/* Readable while answers wait; job_read_cards passes them on, and waits for no rank. */
int job_cards_descriptor(void);
void job_read_cards(card_receiver *receive);
