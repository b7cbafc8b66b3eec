/* Flags in a struct that another process has written. */
#pragma once

#include <stdbool.h>

/* Makes the byte 0 or 1, since reading any other value as a bool is undefined. */
static inline void flag_normalize(bool *flag)
{
    *flag = *(const unsigned char *)flag != 0;
}
