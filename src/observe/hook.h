/* The slow side of an entry point, which is where calls are observed. */
#pragma once

#include "abi/abi.h"
#include "base/call.h"
#include "functions.h"
#include "observe/layout.h"

#define DESCRIPTOR(variable) __extension__ static const struct function variable __attribute__((aligned(2)))

/* For a thread with no lock. */
static inline bool calls_are_observed(void)
{
#ifdef WITHOUT_DESCRIPTORS
    return false;
#else
    return unlikely(PEEK(call_observers));
#endif
}

/* Takes the lock, and shows the call to any observers. The descriptor's arguments follow, each as an int64_t. */
void hook_enter(const struct function *function, const void *return_address, ...);

/* Follows in receives and probes. While calls are observed, an ignored status is swapped for one of the thread's. */
MPI_Status *hook_status(MPI_Status *status);
