/* How each end of a connection proves that it knows a key, in answer to the other's random challenge. */
#pragma once

#include "base/compiler.h"

enum { KEY_BYTES = 16, NONCE_BYTES = 16, PROOF_BYTES = 32 };
enum prover { BY_DIALER, BY_LISTENER };

struct challenge {
    uint8_t nonce[NONCE_BYTES];
    uint8_t proof[PROOF_BYTES];
};

/* What both ends know once the listener has answered. The hello holds the dialer's nonce. */
struct exchange_so_far {
    const uint8_t *key;
    const void *hello;
    size_t hello_bytes;
    const uint8_t *listener_nonce;
};

void proof_make(struct exchange_so_far exchange, enum prover prover, uint8_t *proof);
bool proof_holds(struct exchange_so_far exchange, enum prover prover, const uint8_t *proof);
