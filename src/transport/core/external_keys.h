/* The keys between a process and its external peers. The key of its own job's card never leaves that job.
 *
 * What a port's name, MPI_Comm_join and the lists of connected groups carry is an external card. It has a second key,
 * which only lets its holder call, and a public key. The key of a handshake comes from the former and both ends' key
 * pairs. So a holder of the card can neither read another's connection nor answer in the listener's place.
 *
 * An identity is tied to the first public key that comes with it, in a card or in a handshake, for as long as the peer
 * is known. One with another key is refused. So a caller is the owner of the card that a communicator was made with. */
#pragma once

#include "transport/core/card.h"

struct card external_card(const struct card *own);

/* This process's, for its hello. */
const uint8_t *external_public_key(void);

/* The key of a handshake with the owner of an external card, and with a caller. False if the public key is none. */
bool external_key_to_call(const struct card *peer, uint8_t key[static KEY_BYTES]);
bool external_key_of_caller(const uint8_t public_key[static PUBLIC_KEY_BYTES], uint8_t key[static KEY_BYTES]);

/* For a socket that others may watch: hides or reveals the key of `owner`, which is this process's card or `other`, by
 * a pad that only those two can compute. */
bool external_key_mask(const struct card *owner, const struct card *other, uint8_t key[static KEY_BYTES]);

/* For a process that rejoins its job after a checkpoint, whose image holds the old keys. */
void external_keys_forget(void);
