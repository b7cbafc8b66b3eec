/* A card says how to reach a process, and holds the key with which it proves who it is. Other jobs get a card with
 * other keys: see external_keys.h. */
#pragma once

#include "job/peers.h"
#include "net/handshake.h"

#include <netinet/in.h>

enum { CARD_KEY_BYTES = KEY_BYTES, CARD_ADDRESSES = 16, CARD_HOST_BYTES = 64, CARD_FABRIC_BYTES = 56 };

struct card {
    struct identity identity;
    uint8_t key[CARD_KEY_BYTES];
    uint64_t local_name;        /* of its Unix socket */
    char host[CARD_HOST_BYTES]; /* only for messages */
    union {
        uint8_t fabric_address[CARD_FABRIC_BYTES]; /* for its own job */
        uint8_t public_key[PUBLIC_KEY_BYTES];      /* for others */
    };
    uint16_t port;
    uint8_t address_count, wants_fabric;
    struct in6_addr addresses[CARD_ADDRESSES]; /* IPv4 ones are mapped */
};

/* The bytes of a card that matter: all but its unused addresses. */
static inline size_t card_bytes(const struct card *card)
{
    return offsetof(struct card, addresses) + card->address_count * sizeof card->addresses[0];
}

/* False if the bytes are no card. */
bool card_read(struct card *card, const void *bytes, size_t length);

/* Lists the addresses of this host that the settings allow, or dies if they allow none. */
void card_list_addresses(struct card *card);

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum { CARD_LOCAL_NAME_BYTES = 32 };

/* Returns `name`. */
const char *card_local_name(const struct card *card, char name[static CARD_LOCAL_NAME_BYTES]);

/* Returns its length. */
socklen_t card_socket_address(const struct in6_addr *address, uint16_t port, union socket_address *result);

/* All zero for a Unix socket. */
struct in6_addr card_address_of(const union socket_address *address);

void card_address_text(const struct in6_addr *address, char text[static INET6_ADDRSTRLEN]);

/* Whether an entry of the `interfaces` setting, a name with wildcards or a network, takes in this interface. */
bool interface_matches(const char *entry, const char *name, const struct in6_addr *address);

/* What the whole setting says of one name and address. Of the verdicts on a device's several names, the highest holds.
 */
enum interface_verdict { INTERFACE_OMITTED, INTERFACE_ALLOWED, INTERFACE_EXCLUDED };
enum interface_verdict interface_judge(const char *name, const struct in6_addr *address);
