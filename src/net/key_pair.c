/* As libsodium's crypto_kx, which would link its start-up code, but with HMAC-SHA-256 for the hash. */
#include "net/key_pair.h"

#include "base/random.h"

#include <sodium.h>
#include <string.h>

void key_pair_draw(struct key_pair *pair)
{
    random_fill(pair->secret, sizeof pair->secret);
    crypto_scalarmult_curve25519_base(pair->public_key, pair->secret);
}

bool key_pair_agree(const struct key_pair *own, const uint8_t other[static PUBLIC_KEY_BYTES], const uint8_t *salt,
                    uint8_t key[static KEY_BYTES])
{
    uint8_t shared[crypto_scalarmult_curve25519_BYTES], digest[crypto_auth_hmacsha256_BYTES];
    if (crypto_scalarmult_curve25519(shared, own->secret, other) != 0)
        return false;
    bool is_first = memcmp(own->public_key, other, PUBLIC_KEY_BYTES) < 0;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, salt ? salt : (const uint8_t[KEY_BYTES]){0}, KEY_BYTES);
    crypto_auth_hmacsha256_update(&state, shared, sizeof shared);
    crypto_auth_hmacsha256_update(&state, is_first ? own->public_key : other, PUBLIC_KEY_BYTES);
    crypto_auth_hmacsha256_update(&state, is_first ? other : own->public_key, PUBLIC_KEY_BYTES);
    crypto_auth_hmacsha256_final(&state, digest);
    memcpy(key, digest, KEY_BYTES);
    return true;
}
