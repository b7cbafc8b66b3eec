/* Tells libfabric which of its cached registrations are stale, in place of its own monitor, which hooks the allocator.
 * It serves every user of libfabric in the process, from any thread. */
#pragma once

#include <linux/userfaultfd.h>
#include <rdma/fabric.h>
#include <stdbool.h>

/* Version 1.13 takes a monitor too, but may stop it under a lock that a sweep needs. The headers must be as new. */
#define MONITOR_VERSION FI_VERSION(1, 14)
#if FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= MONITOR_VERSION && defined UFFD_USER_MODE_ONLY
#define HAS_MONITOR 1
#else
#define HAS_MONITOR 0
#endif

/* `library` is libfabric's handle. Call it before a domain opens. */
void monitor_offer(void *library);

/* Has libfabric drop what is stale, so that its next registration unpins that. Not from inside libfabric. */
void monitor_sweep(void);

/* Whether the process has pinned so much of `ulimit -l` that the rest should be left to the provider. */
bool pinned_memory_is_scarce(void);
