/* Proofs of a key. One covers both nonces and who gives it, so that it cannot be replayed or reflected. */
#include "net/proof.h"

#include <sodium.h>

void proof_make(struct exchange_so_far exchange, enum prover prover, uint8_t *proof)
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, exchange.key, KEY_BYTES);
    crypto_auth_hmacsha256_update(&state, &(uint8_t){(uint8_t)prover}, 1);
    crypto_auth_hmacsha256_update(&state, exchange.hello, exchange.hello_bytes);
    crypto_auth_hmacsha256_update(&state, exchange.listener_nonce, NONCE_BYTES);
    crypto_auth_hmacsha256_final(&state, proof);
}

bool proof_holds(struct exchange_so_far exchange, enum prover prover, const uint8_t *proof)
{
    uint8_t expected[PROOF_BYTES];
    proof_make(exchange, prover, expected);
    return crypto_verify_32(expected, proof) == 0;
}
