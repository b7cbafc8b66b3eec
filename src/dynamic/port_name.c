/* A name is a prefix and a record in base 64. */
#include "dynamic/port_name.h"

#include "base/text.h"
#include "comm/context.h"
#include "object/error.h"

#include <sodium.h>
#include <string.h>

#define PREFIX "tutti:"
#define WHITE_SPACE " \t\r\n"

enum {
    VARIANT = sodium_base64_VARIANT_URLSAFE_NO_PADDING,
    RECORD_BYTES = (PORT_NAME_BYTES - sizeof PREFIX) * 3 / 4,
    IPV4_BYTES = 4,
    IPV6_BYTES = 16
};

union port_record {
    struct {
        uint64_t checksum, token, local_name;
        struct identity identity;
        uint8_t key[CARD_KEY_BYTES], public_key[PUBLIC_KEY_BYTES];
        uint16_t port;
        uint8_t first_address; /* Each address is a length byte, and then 4 or 16 bytes. */
    };
    uint8_t bytes[RECORD_BYTES];
};

static uint64_t checksum_of(const union port_record *record, size_t length)
{
    return context_absorb(0, record->bytes + sizeof record->checksum, length - sizeof record->checksum);
}

void port_name_write(const struct card *card, uint64_t token, char name[static PORT_NAME_BYTES])
{
    union port_record record = {
        .token = token, .local_name = card->local_name, .identity = card->identity, .port = card->port};
    memcpy(record.key, card->key, sizeof record.key);
    memcpy(record.public_key, card->public_key, sizeof record.public_key);
    size_t length = offsetof(union port_record, first_address);
    for (const struct in6_addr *address = card->addresses; address < card->addresses + card->address_count; address++) {
        uint8_t bytes = IN6_IS_ADDR_V4MAPPED(address) ? IPV4_BYTES : IPV6_BYTES;
        if (length + 1 + bytes > RECORD_BYTES)
            break;
        record.bytes[length++] = bytes;
        memcpy(record.bytes + length, address->s6_addr + IPV6_BYTES - bytes, bytes);
        length += bytes;
    }
    record.checksum = checksum_of(&record, length);
    sodium_bin2base64(stpcpy(name, PREFIX), PORT_NAME_BYTES - strlen(PREFIX), record.bytes, length, VARIANT);
}

static bool decode(const char *text, struct card *card, uint64_t *token)
{
    union port_record record;
    size_t length, at = offsetof(union port_record, first_address);
    if (sodium_base642bin(record.bytes, RECORD_BYTES, text, strlen(text), WHITE_SPACE, &length, NULL, VARIANT) != 0 ||
        length < at || record.checksum != checksum_of(&record, length))
        return false;
    *card = (struct card){
        .identity = record.identity, .local_name = record.local_name, .host = "the port's host", .port = record.port};
    memcpy(card->key, record.key, sizeof record.key);
    memcpy(card->public_key, record.public_key, sizeof record.public_key);
    *token = record.token;
    while (at < length && card->address_count < CARD_ADDRESSES) {
        size_t bytes = record.bytes[at++];
        if ((bytes != IPV4_BYTES && bytes != IPV6_BYTES) || at + bytes > length)
            return false;
        struct in6_addr *address = &card->addresses[card->address_count++];
        address->s6_addr[10] = address->s6_addr[11] = 0xff;
        memcpy(address->s6_addr + IPV6_BYTES - bytes, record.bytes + at, bytes);
        at += bytes;
    }
    return true;
}

int port_name_read(const char *name, struct card *card, uint64_t *token)
{
    if (!name)
        return fail(MPI_ERR_PORT, "port_name is a null pointer");
    name += text_mark_length(name);
    const char *text = text_after(name + strspn(name, WHITE_SPACE), PREFIX);
    if (!text)
        return fail(MPI_ERR_PORT, "'%.40s' is no port name; those from MPI_Open_port begin with '" PREFIX "'", name);
    if (!decode(text, card, token))
        return fail(MPI_ERR_PORT,
                    "the port name, of %zu characters, has been cut short or changed; pass on all that "
                    "MPI_Open_port gave",
                    strlen(name));
    return MPI_SUCCESS;
}
