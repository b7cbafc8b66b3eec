/* What the setting interfaces says of an interface or a device. */
#pragma once

#include <netinet/in.h>

/* What the whole setting says of one name and address. Of the verdicts on a device's several names, the highest holds.
 */
enum interface_verdict { INTERFACE_OMITTED, INTERFACE_ALLOWED, INTERFACE_EXCLUDED };
enum interface_verdict interface_judge(const char *name, const struct in6_addr *address);
