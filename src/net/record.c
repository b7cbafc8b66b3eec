/* Sealing and opening records. */
#include "net/record.h"

#include <endian.h>
#include <string.h>

enum { TAG_OFFSET = RECORD_HEADER_BYTES - CIPHER_TAG_BYTES };

static void next_key(struct record_direction *direction, uint8_t key[static CIPHER_KEY_BYTES])
{
    cipher_derive(key, direction->secret, CIPHER_KEY_BYTES, "key", strlen("key"));
    cipher_derive(direction->secret, direction->secret, CIPHER_KEY_BYTES, "secret", strlen("secret"));
}

static void start_direction(struct record_direction *direction, enum cipher_kind kind, const uint8_t *secret)
{
    uint8_t key[CIPHER_KEY_BYTES];
    memcpy(direction->secret, secret, CIPHER_KEY_BYTES);
    next_key(direction, key);
    cipher_start(&direction->cipher, kind, key);
}

void records_start(struct records *records, const struct session_keys *keys)
{
    *records = (struct records){.is_encrypted = keys->cipher != CIPHER_NONE};
    if (!records->is_encrypted)
        return;
    start_direction(&records->sending, keys->cipher, keys->sending);
    start_direction(&records->receiving, keys->cipher, keys->receiving);
}

void records_stop(struct records *records)
{
    cipher_stop(&records->sending.cipher);
    cipher_stop(&records->receiving.cipher);
    explicit_bzero(records->sending.secret, CIPHER_KEY_BYTES);
    explicit_bzero(records->receiving.secret, CIPHER_KEY_BYTES);
}

static void count_record(struct record_direction *direction)
{
    if (++direction->number % RECORDS_PER_KEY != 0)
        return;
    uint8_t key[CIPHER_KEY_BYTES];
    next_key(direction, key);
    cipher_set_key(&direction->cipher, key);
}

/* An odd factor gives each length another check, and this one changes many bits. */
static uint32_t check_of(const struct record_direction *direction, size_t length)
{
    return ((uint32_t)length + 1) * 0x9e3779b1U + (uint32_t)direction->number;
}

size_t record_seal(struct records *records, void *record, const void *data, size_t length)
{
    struct record_direction *direction = &records->sending;
    uint8_t *bytes = record;
    uint32_t words[] = {htole32((uint32_t)length), htole32(check_of(direction, length))};
    memcpy(bytes, words, sizeof words);
    cipher_encrypt(&direction->cipher, direction->number, bytes + RECORD_HEADER_BYTES, data, length,
                   bytes + TAG_OFFSET);
    count_record(direction);
    return RECORD_HEADER_BYTES + length;
}

bool record_length(const struct records *records, const void *header, size_t *length)
{
    uint32_t words[2];
    memcpy(words, header, sizeof words);
    size_t claimed = le32toh(words[0]);
    if (claimed == 0 || claimed > RECORD_DATA_BYTES || le32toh(words[1]) != check_of(&records->receiving, claimed))
        return false;
    *length = claimed;
    return true;
}

bool record_open(struct records *records, const void *record, size_t length, void *data)
{
    struct record_direction *direction = &records->receiving;
    const uint8_t *bytes = record;
    if (!cipher_decrypt(&direction->cipher, direction->number, data, bytes + RECORD_HEADER_BYTES, length,
                        bytes + TAG_OFFSET))
        return false;
    count_record(direction);
    return true;
}
