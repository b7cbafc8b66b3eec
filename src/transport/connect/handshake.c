/* The messages of the handshake, and their proofs. */
#include "transport/connect/handshake.h"

#include "base/random.h"

#include <errno.h>
#include <string.h>

static const char protocol[sizeof((struct hello){0}).protocol] = "tutti wire 2";

void handshake_begin(struct handshake *handshake, struct identity dialer, struct identity listener)
{
    *handshake = (struct handshake){.descriptor = -1, .hello = {.dialer = dialer, .listener = listener}};
    memcpy(handshake->hello.protocol, protocol, sizeof protocol);
    random_fill(handshake->hello.nonce, NONCE_BYTES);
}

bool handshake_answer(struct handshake *handshake, const struct card *listener)
{
    if (memcmp(handshake->hello.protocol, protocol, sizeof protocol) != 0 ||
        !identity_equals(handshake->hello.listener, listener->identity))
        return false;
    random_fill(handshake->challenge.nonce, NONCE_BYTES);
    handshake_prove(handshake, listener->key, BY_LISTENER, handshake->challenge.proof);
    return true;
}

static struct exchange_so_far exchange_of(const struct handshake *handshake, const uint8_t *key)
{
    return (struct exchange_so_far){key, &handshake->hello, sizeof handshake->hello, handshake->challenge.nonce};
}

void handshake_prove(const struct handshake *handshake, const uint8_t *key, enum prover prover, uint8_t *proof)
{
    proof_make(exchange_of(handshake, key), prover, proof);
}

bool handshake_is_proof(const struct handshake *handshake, const uint8_t *key, enum prover prover, const uint8_t *proof)
{
    return proof_holds(exchange_of(handshake, key), prover, proof);
}

union rights {
    struct cmsghdr header;
    char bytes[CMSG_LEN(sizeof(int))];
};

int handshake_read(struct handshake *handshake, int socket, void *message, size_t length)
{
    union rights rights = {.header = {.cmsg_len = 0}};
    struct iovec rest = {(char *)message + handshake->bytes_read, length - handshake->bytes_read};
    struct msghdr packet = {.msg_iov = &rest, .msg_iovlen = 1, .msg_control = &rights};
    packet.msg_controllen = handshake->descriptor < 0 ? sizeof rights.bytes : 0;
    ssize_t got = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    if (got > 0 && rights.header.cmsg_len == sizeof rights.bytes && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(&handshake->descriptor, CMSG_DATA(&rights.header), sizeof(int));
    if (got <= 0)
        return got == 0 ? ECONNRESET : errno == EAGAIN ? READ_INCOMPLETE : errno;
    handshake->bytes_read += (size_t)got;
    if (handshake->bytes_read < length)
        return READ_INCOMPLETE;
    handshake->bytes_read = 0;
    return 0;
}

void handshake_write(int socket, const void *message, size_t length, int descriptor)
{
    union rights rights = {.header = {sizeof rights.bytes, SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &descriptor, sizeof descriptor);
    struct msghdr packet = {.msg_iov = &(struct iovec){(void *)message, length},
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights.bytes};
    /* Descriptors in flight are limited too. */
    if (descriptor < 0 || sendmsg(socket, &packet, MSG_NOSIGNAL) < 0)
        send(socket, message, length, MSG_NOSIGNAL);
}
