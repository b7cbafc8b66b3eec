/* The keys are drawn on first use, and last as long as the process's identity does. */
#include "transport/core/external_keys.h"

#include "base/random.h"
#include "net/key_pair.h"

#include <string.h>

static struct key_pair pair;
static uint8_t key_to_call[KEY_BYTES];
static bool are_drawn;

static const struct key_pair *own_pair(void)
{
    if (!are_drawn) {
        key_pair_draw(&pair);
        random_fill(key_to_call, sizeof key_to_call);
    }
    are_drawn = true;
    return &pair;
}

void external_keys_forget(void)
{
    are_drawn = false;
}

const uint8_t *external_public_key(void)
{
    return own_pair()->public_key;
}

struct card external_card(const struct card *own)
{
    struct card card = *own;
    memset(card.fabric_address, 0, sizeof card.fabric_address);
    memcpy(card.public_key, external_public_key(), sizeof card.public_key);
    memcpy(card.key, key_to_call, sizeof card.key);
    return card;
}

bool external_key_to_call(const struct card *peer, uint8_t key[static KEY_BYTES])
{
    return key_pair_agree(own_pair(), peer->public_key, peer->key, key);
}

bool external_key_of_caller(const uint8_t public_key[static PUBLIC_KEY_BYTES], uint8_t key[static KEY_BYTES])
{
    return are_drawn && key_pair_agree(&pair, public_key, key_to_call, key);
}

/* The salt gives each direction a pad of its own, and a pad only ever covers one key. */
bool external_key_mask(const struct card *owner, const struct card *other, uint8_t key[static KEY_BYTES])
{
    uint8_t pad[KEY_BYTES];
    if (!key_pair_agree(own_pair(), other->public_key, owner->public_key, pad))
        return false;
    for (int i = 0; i < KEY_BYTES; i++)
        key[i] ^= pad[i];
    return true;
}
