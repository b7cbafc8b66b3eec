/* Several hosts may have the same address, such as that of a bridge for containers. A call to it stays on the caller's
 * host, where any user could take it and relay the proofs. So a caller tries the addresses of its own host last. */
#pragma once

#include <ifaddrs.h>
#include <stdbool.h>

/* Whether the numeric address is on one of the interfaces, which getifaddrs has listed. */
bool address_is_own(const struct ifaddrs *interfaces, const char *address);
