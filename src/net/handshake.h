/* The handshake that opens every connection guarded by a key: between ranks, to a server or a group's leader, and a
 * call back to mpiexec. Both ends prove that they know one key, and nothing else is read before that.
 *
 *   dialer:    hello       the wire version, who calls, whom it wants, the ciphers that it takes, and a random nonce
 *   listener:  challenge   the wire version, the ciphers that it takes, a random nonce, and its proof
 *   dialer:    proof
 *   listener:  verdict     one byte
 *
 * The two proofs, and a secret for each direction of record.h, come from the key by HKDF-SHA-256. Its context is a byte
 * that tells the four apart, the hello, and the challenge up to its proof. So the nonces make all four fresh, no proof
 * can be reflected, and nobody can change the offers of ciphers, of which plain text is one. A changed verdict can only
 * end the connection. There is no forward secrecy: the key opens a recording of the connection.
 *
 * A listener hangs up on a wrong proof, and on a hello that wants someone else. To a hello of another version it sends
 * only its own version, and hangs up. In place of either of its messages it may send HANDSHAKE_LATER, and hang up.
 *
 * A `struct handshake` is one end of this. It does no I/O: its owner carries the bytes, usually through handshake_io.h.
 */
#pragma once

#include "net/record.h"

enum { KEY_BYTES = 16, PROTOCOL_BYTES = 16, NONCE_BYTES = 16, PROOF_BYTES = 32, HANDSHAKE_NAME_BYTES = 24 };

enum { PUBLIC_KEY_BYTES = 32 };

enum handshake_verdict {
    HANDSHAKE_ACCEPTED = 'A',
    HANDSHAKE_SHARED = 'S', /* accepted, and the shared memory whose descriptor came with the proof is mapped */
    HANDSHAKE_LATER = 'L',  /* call again */
    HANDSHAKE_NO_ROOM = 'N'
};

/* Each end begins with its WIRE_PROTOCOL, so that any two versions can name each other. */
struct handshake_hello {
    char protocol[PROTOCOL_BYTES];
    uint8_t dialer[HANDSHAKE_NAME_BYTES], listener[HANDSHAKE_NAME_BYTES];
    uint8_t ciphers, nonce[NONCE_BYTES];
    uint8_t public_key[PUBLIC_KEY_BYTES]; /* zero, unless the dialer's owner fills it in before it is sent */
};

/* For a listener whose key depends on who calls. False refuses the caller. */
typedef bool handshake_key_choice(const struct handshake_hello *hello, uint8_t key[static KEY_BYTES]);

struct handshake_challenge {
    char protocol[PROTOCOL_BYTES];
    uint8_t ciphers, nonce[NONCE_BYTES], proof[PROOF_BYTES];
};

enum handshake_stage { AWAITS_HELLO, AWAITS_CHALLENGE, AWAITS_PROOF, AWAITS_VERDICT, HANDSHAKE_DONE };

struct handshake {
    enum handshake_stage stage;
    const uint8_t *key, *own_name;
    handshake_key_choice *choose_key; /* if a listener's owner sets it, it takes the place of `key` */
    uint8_t chosen_key[KEY_BYTES];
    size_t received; /* bytes of the awaited message */
    struct handshake_hello hello;
    struct handshake_challenge challenge;
    uint8_t proof[PROOF_BYTES], verdict;
    struct session_keys keys; /* at HANDSHAKE_DONE */
    /* What the owner must send after each call below, even one that fails. */
    const void *output;
    size_t output_bytes;
};

/* A name has HANDSHAKE_NAME_BYTES, or is null where the key says enough. The key and the listener's own name are not
 * copied. */
void handshake_start_dialer(struct handshake *handshake, const uint8_t *key, const void *own_name,
                            const void *listener);
void handshake_start_listener(struct handshake *handshake, const uint8_t *key, const void *own_name);

/* How many bytes the awaited message lacks. Those after the last message are not the handshake's. */
size_t handshake_wanted(const struct handshake *handshake);

/* Takes from 1 to that many bytes. Returns 0, or why the handshake has failed:
 *
 *   EPROTO           the peer is not Tutti, or wants another listener
 *   EPROTONOSUPPORT  it has another version
 *   EKEYREJECTED     its proof is wrong
 *   EBUSY, EUSERS    the listener has said HANDSHAKE_LATER, or HANDSHAKE_NO_ROOM
 *
 * At HANDSHAKE_DONE the peer is proved. A dialer then has its `verdict`, and a listener owes one. */
int handshake_receive(struct handshake *handshake, const void *bytes, size_t count);

enum { VERSION_MISMATCH_BYTES = 128 };

/* For a dialer that has failed with EPROTONOSUPPORT: words for the user that name both versions. Returns `text`. */
const char *handshake_version_mismatch(const struct handshake *handshake, char text[static VERSION_MISMATCH_BYTES]);
