/* Key exchange by X25519, where a key cannot be handed over in private. */
#pragma once

#include "net/handshake.h"

struct key_pair {
    uint8_t public_key[PUBLIC_KEY_BYTES], secret[PUBLIC_KEY_BYTES];
};

void key_pair_draw(struct key_pair *pair);

/* Gives a key that only the owners of the two pairs can know, and only if they know `salt`, which has KEY_BYTES or is
 * null. False if `other` is a point of small order, which no drawn pair has. */
bool key_pair_agree(const struct key_pair *own, const uint8_t other[static PUBLIC_KEY_BYTES], const uint8_t *salt,
                    uint8_t key[static KEY_BYTES]);
