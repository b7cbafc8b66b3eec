/* Flags in a struct that another process has written. */
#pragma once

#include <stdbool.h>

/* Its byte may have any value, and reading most of those as a bool is undefined. */
static inline void flag_normalize(bool *flag)
{
    *flag = *(const unsigned char *)flag != 0;
}
