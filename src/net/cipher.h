/* The authenticated ciphers of the record layer, and the function that derives their keys. All are other libraries'.
 *
 * ChaCha20-Poly1305 (RFC 8439) is libsodium's, which is linked in, so every host has it. AES-128-OCB (RFC 7253) is
 * libgcrypt's, and about ten times as fast; only a rank that needs TCP loads it. */
#pragma once

#include "base/compiler.h"

enum { CIPHER_KEY_BYTES = 32, CIPHER_TAG_BYTES = 16 };

/* Of those that both ends offer, the last is taken. */
enum cipher_kind { CIPHER_CHACHA20_POLY1305, CIPHER_AES_OCB, CIPHER_NONE };

/* Adds AES-OCB to this process's offer, if libgcrypt and the CPU have it. Call it on a thread of the program's, which
 * may hold the loader's lock. */
void cipher_load(void);

/* The same for any thread, unless encrypt is false. A constructor that waits in MPI keeps the loader's lock, so another
 * thread loads, and this one waits for at most a second. */
void cipher_load_late(void);

/* A bit for each kind that this process takes. CIPHER_NONE is among them only if the setting encrypt is false. */
uint8_t cipher_offer(void);
enum cipher_kind cipher_choose(uint8_t offer, uint8_t other_offer);
const char *cipher_name(enum cipher_kind kind);

/* HKDF with SHA-256 (RFC 5869). The result may take the place of the secret. */
void cipher_derive(uint8_t result[static CIPHER_KEY_BYTES], const uint8_t *secret, size_t secret_bytes,
                   const void *context, size_t context_bytes);

struct cipher {
    uint8_t key[CIPHER_KEY_BYTES];
    void *ocb; /* libgcrypt's handle, or null for ChaCha20-Poly1305 */
};

/* `kind` is one of the offer, but not CIPHER_NONE. */
void cipher_start(struct cipher *cipher, enum cipher_kind kind, const uint8_t key[static CIPHER_KEY_BYTES]);
void cipher_set_key(struct cipher *cipher, const uint8_t key[static CIPHER_KEY_BYTES]);
void cipher_stop(struct cipher *cipher);

/* No nonce may be used twice with a key. `to` is `from`, or does not overlap it. If the tag is wrong, cipher_decrypt
 * returns false and leaves zeros. */
void cipher_encrypt(struct cipher *cipher, uint64_t nonce, void *to, const void *from, size_t length, uint8_t *tag);
bool cipher_decrypt(struct cipher *cipher, uint64_t nonce, void *to, const void *from, size_t length,
                    const uint8_t *tag);
