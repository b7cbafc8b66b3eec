/* The monotonic clock's offset. */
#include "base/clock.h"

_Atomic int64_t clock_shift;
