/* Copying past the caches. */
#include "base/copy.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

void copy_past_caches(void *to, const void *from, size_t bytes)
{
    size_t done = 0;
#ifdef __x86_64__
    enum { LINE = 64 };
    done = (size_t)min64((int64_t)(-(uintptr_t)to % LINE), (int64_t)bytes);
    memcpy(to, from, done);
    for (; bytes - done >= LINE; done += LINE)
#pragma GCC unroll 4
        for (size_t at = 0; at < LINE; at += sizeof(__m128i))
            _mm_stream_si128(displace(to, (int64_t)(done + at)), _mm_loadu_si128(displace(from, (int64_t)(done + at))));
    _mm_sfence(); /* no other fence or release orders these stores */
#endif
    memcpy((char *)to + done, (const char *)from + done, bytes - done);
}
