/* The record layer, which encrypts and authenticates all that follows a handshake. It does no I/O: the TCP transport
 * carries the records itself, and every other stream uses record_socket.h.
 *
 *   length   4 bytes, little-endian: from 1 to RECORD_DATA_BYTES
 *   check    4 bytes, computed from the length and the record's number
 *   tag      16 bytes
 *   data     `length` bytes, encrypted
 *
 * Each direction has a secret of its own from the handshake. A record's nonce is its number in its direction, so one
 * that is replayed, dropped or out of order has a wrong tag, as has one whose data or length was changed. The check is
 * no defence: it only shows a damaged length at once, where the reader would wait for bytes that never come.
 *
 * Anyone on the way can end a stream, so each protocol on top says its own goodbye, in a record.
 *
 * Every RECORDS_PER_KEY records, the next key and the next secret are derived from the secret. So a key covers at most
 * 2^32 blocks, where RFC 7253 allows 2^48. */
#pragma once

#include "net/cipher.h"

enum { RECORD_HEADER_BYTES = 8 + CIPHER_TAG_BYTES, RECORD_DATA_BYTES = 64 << 10, RECORDS_PER_KEY = 1 << 20 };

/* What one end has from a handshake. */
struct session_keys {
    enum cipher_kind cipher;
    uint8_t sending[CIPHER_KEY_BYTES], receiving[CIPHER_KEY_BYTES];
};

struct record_direction {
    struct cipher cipher;
    uint64_t number; /* of the next record */
    uint8_t secret[CIPHER_KEY_BYTES];
};

/* One thread may seal while another opens. */
struct records {
    bool is_encrypted; /* if not, the stream has no records: its bytes go as they are */
    struct record_direction sending, receiving;
};

void records_start(struct records *records, const struct session_keys *keys);
void records_stop(struct records *records);

/* Writes the next record, of RECORD_HEADER_BYTES + length bytes, and returns that size. */
size_t record_seal(struct records *records, void *record, const void *data, size_t length);

/* Gives the length of the data of the next record, from its header. Returns false if that is damaged. */
bool record_length(const struct records *records, const void *header, size_t *length);

/* Decrypts a whole record of that length. `data` is the record's own, or does not overlap it. Returns false, and
 * leaves zeros, if it is not the next that the peer has sealed. The stream must then end. */
bool record_open(struct records *records, const void *record, size_t length, void *data);

/* Words for the user about a stream on which either has failed. */
#define RECORD_TAMPERED "bytes were changed, repeated or lost on the network, and failed authentication"
