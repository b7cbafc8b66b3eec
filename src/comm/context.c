/* Context ids that are not derived from a parent communicator. */
#include "comm/context.h"

#include "base/random.h"

uint64_t context_draw(void)
{
    static unsigned channel; /* in turn, from the end that MPI_COMM_WORLD's children reach last */
    uint64_t bits;
    random_fill(&bits, sizeof bits);
    return context_in_channel(context_derive(bits, 0), --channel);
}

uint64_t context_absorb(uint64_t seed, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        seed = mix64(seed + ((const uint8_t *)data)[i] + 1);
    return seed;
}

int context_compare(const void *one, const void *other)
{
    uint64_t left = *(const uint64_t *)one, right = *(const uint64_t *)other;
    return (left > right) - (left < right);
}
