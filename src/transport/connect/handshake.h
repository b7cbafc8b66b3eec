/* The handshake that opens a connection. Both sides prove that they know the key on the listener's card, in answer to
 * the other's random challenge; nothing else is read from a socket before that.
 *
 *   dialer: hello    listener: challenge    dialer: proof    listener: one byte, the verdict
 *
 * On a Unix socket the proof may come with the descriptor of a segment for the pair, and the verdict says whether the
 * listener has mapped it too. If not, the socket itself carries the frames.
 *
 * A listener with too many visitors may give VERDICT_LATER at any point, and hang up. */
#pragma once

#include "net/proof.h"
#include "transport/core/card.h"

enum handshake_verdict { VERDICT_ACCEPTED = 'A', VERDICT_SHARED = 'S', VERDICT_LATER = 'L' };

struct hello {
    char protocol[16];
    struct identity dialer, listener;
    uint8_t nonce[NONCE_BYTES];
};

/* What one side has of a handshake. */
struct handshake {
    struct hello hello;
    struct challenge challenge;
    int descriptor;    /* the one that came with a message, or -1 */
    size_t bytes_read; /* of the message that it waits for */
};

void handshake_begin(struct handshake *handshake, struct identity dialer, struct identity listener);

/* Whether the hello is of this version, and meant for `listener`. If so, makes the challenge. */
bool handshake_answer(struct handshake *handshake, const struct card *listener);

void handshake_prove(const struct handshake *handshake, const uint8_t *key, enum prover prover, uint8_t *proof);
bool handshake_is_proof(const struct handshake *handshake, const uint8_t *key, enum prover prover,
                        const uint8_t *proof);

enum { READ_INCOMPLETE = -1 };

/* Reads exactly `length` bytes, over as many calls as it takes. Gives 0, READ_INCOMPLETE, or an errno. */
int handshake_read(struct handshake *handshake, int socket, void *message, size_t length);

/* A new socket always has room for these few bytes, and a failure shows in the next read. A descriptor of -1 is none.
 */
void handshake_write(int socket, const void *message, size_t length, int descriptor);
