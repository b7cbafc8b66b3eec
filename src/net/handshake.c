/* Both ends of the handshake, as a state machine over bytes. */
#include "net/handshake.h"

#include "base/random.h"
#include "net/wire_version.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VERSION_OFFSET = sizeof WIRE_PROTOCOL - sizeof WIRE_DIGITS };
enum purpose { DIALER_PROOF, LISTENER_PROOF, FROM_DIALER, FROM_LISTENER };

static const char own_protocol[PROTOCOL_BYTES] = WIRE_PROTOCOL;
static const uint8_t no_name[HANDSHAKE_NAME_BYTES];

#define PART(member)                                                              \
    {                                                                             \
        offsetof(struct handshake, member), sizeof((struct handshake *)0)->member \
    }
static const struct {
    size_t offset, bytes;
} awaited[HANDSHAKE_DONE + 1] = {[AWAITS_HELLO] = PART(hello),
                                 [AWAITS_CHALLENGE] = PART(challenge),
                                 [AWAITS_PROOF] = PART(proof),
                                 [AWAITS_VERDICT] = PART(verdict)};

/* The only use of the key. For each purpose, both ends get the same bytes, which no other connection has. */
static void derive(const struct handshake *handshake, enum purpose purpose, uint8_t result[static PROOF_BYTES])
{
    enum { UNPROVED_BYTES = offsetof(struct handshake_challenge, proof) };
    uint8_t context[1 + sizeof handshake->hello + UNPROVED_BYTES] = {(uint8_t)purpose};
    memcpy(mempcpy(context + 1, &handshake->hello, sizeof handshake->hello), &handshake->challenge, UNPROVED_BYTES);
    cipher_derive(result, handshake->key, KEY_BYTES, context, sizeof context);
}

static bool is_proof(const struct handshake *handshake, enum purpose purpose, const uint8_t *proof)
{
    uint8_t expected[PROOF_BYTES];
    derive(handshake, purpose, expected);
    return crypto_verify_32(expected, proof) == 0;
}

static void derive_session_keys(struct handshake *handshake, bool is_dialer)
{
    handshake->keys.cipher = cipher_choose(handshake->hello.ciphers, handshake->challenge.ciphers);
    derive(handshake, FROM_DIALER, is_dialer ? handshake->keys.sending : handshake->keys.receiving);
    derive(handshake, FROM_LISTENER, is_dialer ? handshake->keys.receiving : handshake->keys.sending);
}

static void advance(struct handshake *handshake, enum handshake_stage stage, const void *output, size_t output_bytes)
{
    handshake->stage = stage;
    handshake->received = 0;
    handshake->output = output;
    handshake->output_bytes = output_bytes;
}

void handshake_start_dialer(struct handshake *handshake, const uint8_t *key, const void *own_name, const void *listener)
{
    *handshake = (struct handshake){.key = key, .hello = {.protocol = WIRE_PROTOCOL, .ciphers = cipher_offer()}};
    memcpy(handshake->hello.dialer, own_name ? own_name : no_name, HANDSHAKE_NAME_BYTES);
    memcpy(handshake->hello.listener, listener ? listener : no_name, HANDSHAKE_NAME_BYTES);
    random_fill(handshake->hello.nonce, NONCE_BYTES);
    advance(handshake, AWAITS_CHALLENGE, &handshake->hello, sizeof handshake->hello);
}

void handshake_start_listener(struct handshake *handshake, const uint8_t *key, const void *own_name)
{
    *handshake = (struct handshake){.stage = AWAITS_HELLO, .key = key, .own_name = own_name ? own_name : no_name};
}

size_t handshake_wanted(const struct handshake *handshake)
{
    return awaited[handshake->stage].bytes - handshake->received;
}

/* Judges before the rest has come, as the rest may have another length in another version. */
static int check_protocol(const struct handshake *handshake, const char *protocol)
{
    if (memcmp(protocol, own_protocol, (size_t)min64((int64_t)handshake->received, VERSION_OFFSET)) != 0)
        return EPROTO;
    return handshake->received < PROTOCOL_BYTES || memcmp(protocol, own_protocol, PROTOCOL_BYTES) == 0
               ? 0
               : EPROTONOSUPPORT;
}

static int on_hello(struct handshake *handshake)
{
    int error = check_protocol(handshake, handshake->hello.protocol);
    if (error == EPROTONOSUPPORT)
        advance(handshake, AWAITS_HELLO, own_protocol, PROTOCOL_BYTES);
    if (error || handshake_wanted(handshake))
        return error;
    if (memcmp(handshake->hello.listener, handshake->own_name, HANDSHAKE_NAME_BYTES) != 0)
        return EPROTO;
    if (handshake->choose_key) {
        handshake->key = handshake->chosen_key;
        if (!handshake->choose_key(&handshake->hello, handshake->chosen_key))
            return EKEYREJECTED;
    }
    memcpy(handshake->challenge.protocol, own_protocol, PROTOCOL_BYTES);
    handshake->challenge.ciphers = cipher_offer();
    random_fill(handshake->challenge.nonce, NONCE_BYTES);
    derive(handshake, LISTENER_PROOF, handshake->challenge.proof);
    advance(handshake, AWAITS_PROOF, &handshake->challenge, sizeof handshake->challenge);
    return 0;
}

static int on_challenge(struct handshake *handshake)
{
    if (handshake->received == 1 && *handshake->challenge.protocol == HANDSHAKE_LATER)
        return EBUSY;
    int error = check_protocol(handshake, handshake->challenge.protocol);
    if (error || handshake_wanted(handshake))
        return error;
    if (!is_proof(handshake, LISTENER_PROOF, handshake->challenge.proof))
        return EKEYREJECTED;
    derive(handshake, DIALER_PROOF, handshake->proof);
    advance(handshake, AWAITS_VERDICT, handshake->proof, PROOF_BYTES);
    return 0;
}

int handshake_receive(struct handshake *handshake, const void *bytes, size_t count)
{
    memcpy((char *)handshake + awaited[handshake->stage].offset + handshake->received, bytes, count);
    handshake->received += count;
    handshake->output_bytes = 0;
    if (handshake->stage == AWAITS_HELLO)
        return on_hello(handshake);
    if (handshake->stage == AWAITS_CHALLENGE)
        return on_challenge(handshake);
    if (handshake_wanted(handshake))
        return 0;
    if (handshake->stage == AWAITS_PROOF && !is_proof(handshake, DIALER_PROOF, handshake->proof))
        return EKEYREJECTED;
    uint8_t verdict = handshake->verdict;
    if (handshake->stage == AWAITS_VERDICT && verdict != HANDSHAKE_ACCEPTED && verdict != HANDSHAKE_SHARED)
        return verdict == HANDSHAKE_LATER ? EBUSY : verdict == HANDSHAKE_NO_ROOM ? EUSERS : EPROTO;
    derive_session_keys(handshake, handshake->stage == AWAITS_VERDICT);
    advance(handshake, HANDSHAKE_DONE, NULL, 0);
    return 0;
}

const char *handshake_version_mismatch(const struct handshake *handshake, char text[static VERSION_MISMATCH_BYTES])
{
    char digits[PROTOCOL_BYTES] = "";
    memcpy(digits, handshake->challenge.protocol + VERSION_OFFSET, PROTOCOL_BYTES - VERSION_OFFSET);
    (void)snprintf(text, VERSION_MISMATCH_BYTES,
                   "it is another version of Tutti, with protocol %ld, and this is " WIRE_VERSION_TEXT,
                   strtol(digits, NULL, 10));
    return text;
}
