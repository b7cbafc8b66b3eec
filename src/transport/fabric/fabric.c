/* Whether to load libfabric at all. */
#include "transport/fabric/fabric.h"

#include "base/settings.h"

#include <unistd.h>

/* A container sees the host's devices in /sys even if it was given none, so /dev decides. */
bool fabric_has_device(void)
{
    return access("/dev/infiniband", F_OK) == 0 || access("/dev/cxi0", F_OK) == 0 || access("/dev/hfi1_0", F_OK) == 0;
}

bool fabric_is_wanted(void)
{
    return settings.transports & TRANSPORT_FABRIC && (!(settings.transports & TRANSPORT_TCP) || fabric_has_device());
}

#ifdef WITHOUT_LIBFABRIC
struct fabric_opening fabric_open(struct card *card UNUSED)
{
    return (struct fabric_opening){.failure = "this Tutti was built without libfabric's headers"};
}
#endif
