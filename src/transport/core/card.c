/* Reading a card, and choosing and converting the addresses on it. */
#include "transport/core/card.h"

#include "base/diagnostic.h"
#include "base/settings.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

enum { MAPPED_PREFIX_BYTES = 12 };

bool card_read(struct card *card, const void *bytes, size_t length)
{
    if (length < offsetof(struct card, addresses) || length > sizeof *card)
        return false;
    memcpy(card, bytes, length);
    card->host[CARD_HOST_BYTES - 1] = '\0';
    return card_bytes(card) == length;
}

static struct in6_addr mapped(const struct in_addr *address)
{
    struct in6_addr result = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(result.s6_addr + MAPPED_PREFIX_BYTES, address, sizeof *address);
    return result;
}

const char *card_local_name(const struct card *card, char name[static CARD_LOCAL_NAME_BYTES])
{
    snprintf(name, CARD_LOCAL_NAME_BYTES, "tutti-peer-%016" PRIx64, card->local_name);
    return name;
}

socklen_t card_socket_address(const struct in6_addr *address, uint16_t port, union socket_address *result)
{
    if (!IN6_IS_ADDR_V4MAPPED(address)) {
        result->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address};
        return sizeof result->v6;
    }
    result->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    memcpy(&result->v4.sin_addr, address->s6_addr + MAPPED_PREFIX_BYTES, sizeof result->v4.sin_addr);
    return sizeof result->v4;
}

struct in6_addr card_address_of(const union socket_address *address)
{
    if (address->any.sa_family == AF_UNIX)
        return in6addr_any;
    return address->any.sa_family == AF_INET ? mapped(&address->v4.sin_addr) : address->v6.sin6_addr;
}

void card_address_text(const struct in6_addr *address, char text[static INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + MAPPED_PREFIX_BYTES, text, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}

bool interface_matches(const char *entry, const char *name, const struct in6_addr *address)
{
    char text[INET6_ADDRSTRLEN];
    size_t length = strcspn(entry, "/");
    snprintf(text, sizeof text, "%.*s", (int)length, entry);
    struct in_addr v4;
    struct in6_addr network;
    int64_t most = 128, bits;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        network = mapped(&v4);
        most = 32;
    } else if (inet_pton(AF_INET6, text, &network) != 1) {
        most = 0;
    }
    if (!most && !entry[length])
        return fnmatch(entry, name, 0) == 0;
    bits = most;
    if (!most || (entry[length] && !text_to_integer(entry + length + 1, 0, most, &bits)))
        die("the setting interfaces has '%s', which is neither a name such as eth0 nor a network such as 10.0.0.0/8",
            entry);
    for (int64_t bit = 0; bit < bits + 128 - most; bit++)
        if ((address->s6_addr[bit / 8] ^ network.s6_addr[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

/* An entry that starts with ^ excludes. If any includes, only what is included is allowed. */
enum interface_verdict interface_judge(const char *name, const struct in6_addr *address)
{
    char list[sizeof settings.interfaces], *rest;
    bool has_includes = false, included = false;
    memcpy(list, settings.interfaces, sizeof list);
    for (char *entry = strtok_r(list, ", ", &rest); entry; entry = strtok_r(NULL, ", ", &rest)) {
        bool excludes = *entry == '^', matches = interface_matches(entry + excludes, name, address);
        if (excludes && matches)
            return INTERFACE_EXCLUDED;
        has_includes |= !excludes;
        included |= matches;
    }
    return included || !has_includes ? INTERFACE_ALLOWED : INTERFACE_OMITTED;
}

/* A link-local address is of no use without the name of the dialer's own interface. */
static bool address_of(const struct ifaddrs *interface, int family, struct in6_addr *address)
{
    const union socket_address *found = (const union socket_address *)(const void *)interface->ifa_addr;
    if (!found || found->any.sa_family != family || !(interface->ifa_flags & IFF_UP))
        return false;
    *address = card_address_of(found);
    return !IN6_IS_ADDR_LINKLOCAL(address);
}

static void add_addresses(struct card *card, const struct ifaddrs *interfaces, int family, bool loopback)
{
    struct in6_addr address;
    for (const struct ifaddrs *each = interfaces; each && card->address_count < CARD_ADDRESSES; each = each->ifa_next)
        if (address_of(each, family, &address) && !(each->ifa_flags & IFF_LOOPBACK) == !loopback &&
            interface_judge(each->ifa_name, &address) == INTERFACE_ALLOWED)
            card->addresses[card->address_count++] = address;
}

void card_list_addresses(struct card *card)
{
    struct ifaddrs *interfaces;
    or_die(getifaddrs(&interfaces), "list this host's network interfaces");
    card->address_count = 0;
    for (int loopback = 0; loopback < 2 && !card->address_count; loopback++) {
        add_addresses(card, interfaces, AF_INET, loopback);
        add_addresses(card, interfaces, AF_INET6, loopback);
    }
    freeifaddrs(interfaces);
    if (!card->address_count && *settings.interfaces)
        die("no interface of this host that is up matches the setting interfaces, '%s'; `ip address` lists them",
            settings.interfaces);
}
