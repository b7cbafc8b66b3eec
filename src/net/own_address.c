/* Telling this host's addresses from others. */
#include "net/own_address.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <string.h>

bool address_is_own(const struct ifaddrs *interfaces, const char *address)
{
    struct in6_addr bytes;
    bool is_v6 = strchr(address, ':');
    int family = is_v6 ? AF_INET6 : AF_INET;
    if (inet_pton(family, address, &bytes) != 1)
        return false;
    size_t offset = is_v6 ? offsetof(struct sockaddr_in6, sin6_addr) : offsetof(struct sockaddr_in, sin_addr);
    size_t length = is_v6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == family &&
            memcmp((const char *)each->ifa_addr + offset, &bytes, length) == 0)
            return true;
    return false;
}
